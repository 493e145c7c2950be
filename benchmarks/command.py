"""`stream-ad run` as a whole process on one thread: throughput, start-up, compilation and growth."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import Result, best_times, speedup

ROWS = 2_000_000
FEW_ROWS = 1000  # Past the warm-up, so that a real score is among them.
STREAM_AD = [str(Path(sys.executable).with_name("stream-ad")), "run", "--threads=1"]
ONE_THREAD = dict.fromkeys(["POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
WITH_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}  # As in an ordinary install, for us and for river.

# A child's peak memory starts at its parent's, so a small process stands between us and it.
_METER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([time.perf_counter() - start, peak]))
"""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def cost(*command: object, **environment: str) -> Cost:
    metered = [sys.executable, "-c", _METER, *map(str, command)]
    return Cost(
        *json.loads(
            subprocess.check_output(metered, env=os.environ | ONE_THREAD | WITH_BYTECODE | environment)
        )
    )


def write_series(path: Path, rows: int) -> Path:
    """A noisy cycle with a reading every ten seconds."""
    step = np.arange(rows)
    value = 50 + 10 * np.sin(2 * np.pi * step / 100) + np.random.default_rng(0).normal(size=rows)
    times = np.datetime64("2026-01-01", "ms") + step * np.timedelta64(10, "s")
    frame = pl.DataFrame({"time": times, "value": value})
    frame.write_csv(path, float_precision=3, datetime_format="%Y-%m-%d %H:%M:%S")
    return path


def measure(rows: int = ROWS) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        few, scores = write_series(folder / "few.csv", FEW_ROWS), folder / "scores.csv"
        run = [*STREAM_AD, "--to", scores]

        first = cost(*run, few, NUMBA_CACHE_DIR=str(folder / "cache")).seconds
        yield Result(
            "First run, with the one-time compilation", f"{first:.1f} s", "", first, 30, at_most=True
        )
        cost(*run, few)  # Fills the usual cache.
        start, river_start = best_times(
            lambda: cost(*run, few), lambda: cost(sys.executable, "-c", "import river.anomaly"), repeats=5
        )
        yield speedup(f"Start, {FEW_ROWS:,} scores and exit; `import river.anomaly`", start, river_start, 1)

        many = write_series(folder / "many.csv", rows)
        ours = min(cost(*run, many) for _ in range(3))
        river = cost(sys.executable, Path(__file__).with_name("river_script.py"), many, scores)
        yield speedup(
            f"`stream-ad run`, {rows:,} CSV rows to CSV; a river script", ours.seconds, river.seconds, 4
        )

        tenfold = cost(*run, write_series(many, 10 * rows))
        # Without the start-up, which would flatter the longer run.
        long, short = (tenfold.seconds - start) / (10 * rows), (ours.seconds - start) / rows
        yield _growth("time per event", long * 1e6, short * 1e6, "µs")
        yield _growth("peak memory", tenfold.peak_bytes / 1e6, ours.peak_bytes / 1e6, "MB")


def _growth(what: str, long: float, short: float, unit: str) -> Result:
    work = f"`stream-ad run`, ten times the rows: {what}"
    return Result(work, f"{long:.3g} {unit}", f"{short:.3g} {unit}", long / short, 1.1, at_most=True)
