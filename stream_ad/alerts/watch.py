"""Follow each series event by event, and open and close its incidents."""

import numpy as np

from stream_ad.alerts.records import CLOSED, OPEN, SPIKE
from stream_ad.detectors.protocol import OK
from stream_ad.kernels.jit import kernel

POLICY = np.dtype(
    [("distance", float), ("timed", bool), ("sign", float), ("min_change", float), ("min_relative", float)],
    align=True,
)
SERIES = np.dtype(
    [("events", int), ("seen", int), ("calm", int), ("mean", float), ("spread", float), ("open", bool)],
    align=True,
)
FIELD = np.dtype([("error", float)])


@kernel
def advance(
    policy,
    all_series,
    incidents,
    all_fields,
    runs,
    values,
    times,
    score,
    status,
    expected,
    blame,
    alarm,
    records,
):  # type: ignore[no-untyped-def]
    count = 0
    for run in range(len(runs)):
        slot = runs[run, 0]
        series, incident = all_series[slot], incidents[slot]
        for row in range(runs[run, 1], runs[run, 2]):
            now = times[row] if len(times) else series.events
            series.events += 1
            alarm[row] = 0
            if status[row] != OK:
                continue
            series.seen += 1
            excess = score[row] - series.mean
            flagged = series.seen > 100 and excess > 7 * series.spread
            if not flagged:
                series.mean += excess / min(series.seen, 1000)
                series.spread += (abs(excess) - series.spread) / min(series.seen, 1000)
            series.calm = 0 if flagged else series.calm + 1
            if flagged:
                incident.end = now
            if flagged and not series.open:
                alarm[row] = 1
                incident.phase, incident.kind, incident.event = OPEN, SPIKE, series.events
                incident.opened = incident.start = incident.peak = now
                incident.score, incident.blamed = score[row], 1
                incident.value = values[row, 0] if np.isfinite(values[row, 0]) else 0.0
            elif series.open and series.calm > 50:
                incident.phase = CLOSED
            else:
                continue
            series.open = flagged
            incident.row, incident.slot = row, slot
            records[count] = incident
            count += 1
    return count
