"""What is reported of an incident, as a row of plain numbers that compiled code can fill."""

import numpy as np

OPEN, CLOSED, UNFINISHED = range(3)
PHASES = ("open", "closed", "unfinished")

LEVEL, SPIKE, SHAPE, NOISE, FLAT, SILENT = range(6)
KINDS = ("level", "spike", "shape", "noise", "flat", "silent")

NAMED_FIELDS = 3
"""The most fields that an incident blames: more would not fit a one-line reason."""

# Moments are nanoseconds, or the series' event numbers where the input has no time.
RECORD = np.dtype(
    [
        ("row", np.int64),  # of the batch: the event that caused this record
        ("slot", np.int64),
        ("phase", np.int64),
        ("kind", np.int64),
        ("opened", np.int64),  # the moment of the alarm
        ("event", np.int64),  # its event number, as moments can repeat
        ("start", np.int64),
        ("peak", np.int64),
        ("end", np.int64),
        ("score", np.float64),
        ("value", np.float64),  # of the first field at fault, at the peak
        ("low", np.float64),
        ("high", np.float64),
        ("spacing", np.int64),  # of a silent series' events
        ("blamed", np.int64),  # how many of `fields` are filled
        ("fields", np.int64, NAMED_FIELDS),
    ]
)


def silences(
    rows: np.ndarray,
    slots: np.ndarray,
    phase: int | np.ndarray,
    last_seen: np.ndarray,
    now: np.ndarray,
    spacing: np.ndarray,
) -> np.ndarray:
    """Records for series that used to report every `spacing` and have not since `last_seen`."""
    records = np.zeros(len(rows), RECORD)
    records["row"], records["slot"], records["phase"], records["kind"] = rows, slots, phase, SILENT
    records["opened"] = records["start"] = last_seen
    records["end"], records["spacing"] = now, spacing
    return records
