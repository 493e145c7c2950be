"""Streams and stand-ins that the pipeline's and the command's tests share."""

import os
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from stream_ad.testing import MemorySource

COMMAND = [sys.executable, "-c", "from stream_ad.command import main; main()"]
OUTPUTS = {"to": "scores.csv", "incidents": "incidents.jsonl", "dead_letters": "bad.jsonl"}


def events(steps=1500, keys=3, seed=0):
    """Interleaved noisy sines as text, with spikes, bad records, empty cells and swapped times."""
    random = np.random.default_rng(seed)
    count = steps * keys
    step = np.arange(count) // keys
    values = 50 + 10 * np.sin(step / 8) + random.normal(size=count)
    values[random.choice(np.arange(count // 2, count), 6, replace=False)] += 200
    cells = [f"{value:.2f}" for value in values]
    for row in random.choice(np.arange(keys, count), 8, replace=False):
        cells[row] = "oops" if row % 2 else None
    for row in random.choice(count - keys, 5, replace=False):
        step[[row, row + keys]] = step[[row + keys, row]]
    times = [str(datetime(2026, 1, 1) + timedelta(minutes=int(minute))) for minute in step]
    return pl.DataFrame({"time": times, "host": [f"h{row % keys}" for row in range(count)], "cpu": cells})


def outputs_in(folder):
    """Settings that send all three outputs to files in `folder`."""
    folder.mkdir(exist_ok=True)
    return {setting: folder / name for setting, name in OUTPUTS.items()}


def written(folder):
    return {name: (folder / name).read_bytes() for name in OUTPUTS.values()}


def flags(**settings):
    pairs = ((f"--{name.replace('_', '-')}", value) for name, value in settings.items())
    return [flag if value is True else f"{flag}={value}" for flag, value in pairs]


def stream_ad(*arguments, env=None, **options):
    """The real command, in a process of its own."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        **options,
    )


class Crash(BaseException):
    pass


class Crashing(MemorySource):
    """A source whose process dies once it has handed over `rows` rows."""

    def __init__(self, frame, rows, chunk_size=200):
        super().__init__(frame, chunk_size)
        self.rows = rows

    def read(self, start=None, stop=None):
        for chunk in super().read(start, stop):
            if chunk.position > self.rows:
                raise Crash
            yield chunk
