"""Many keys, two cores, state per key, and a stream ten times as long."""

import multiprocessing
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import polars as pl

from benchmarks.harness import Result, best_times, speedup
from stream_ad import Fusion
from stream_ad.alerts import Alerter
from stream_ad.engine import Engine, Fields, Options
from stream_ad.engine.stages import Stages

KEYS = 10_000
EVENTS = 1_000_000
CHUNK = 100_000
MATURE = 1_500
"""Events per key before timing starts. Warming keys do less work, which would flatter many keys."""
FIELDS = Fields(("value",), keyed=True, time=pl.Datetime("ns"))


def stream(keys: int, start: int, events: int) -> Iterator[pl.DataFrame]:
    """Keys that take turns, each a noisy cycle at one-minute steps."""
    names, rng = pl.Series([f"host-{key}" for key in range(keys)]), np.random.default_rng(start)
    for first in range(start, start + events, CHUNK):
        step, key = np.divmod(np.arange(first, min(first + CHUNK, start + events)), keys)
        times = pl.Series(step * 60 * 10**9).cast(pl.Datetime("ns"))
        value = np.sin(2 * np.pi * step / 60 + key) + rng.normal(0, 0.1, len(step))
        yield pl.DataFrame({"key": names.gather(key), "time": times, "value": value})


class Run:
    """An engine whose keys are mature. Each call scores the next `EVENTS` events, made beforehand."""

    def __init__(self, keys: int, threads: int = 1, calls: int = 3) -> None:
        self.engine = Engine(Fusion(), Alerter(), FIELDS, Options(memory=4 << 30, threads=threads))
        for chunk in stream(keys, 0, keys * MATURE):
            self.engine.process(chunk)
        self._parts = [list(stream(keys, keys * MATURE + call * EVENTS, EVENTS)) for call in range(calls)]

    def __call__(self) -> None:
        for chunk in self._parts.pop(0):
            self.engine.process(chunk)


def _cost(events: int) -> tuple[float, int]:
    """Seconds per event, and the peak memory of the process that this runs in."""
    keys, seconds = 20, 0.0
    engine = Run(keys, calls=0).engine
    for chunk in stream(keys, keys * MATURE, events):
        start = time.perf_counter()
        engine.process(chunk)
        seconds += time.perf_counter() - start
    return seconds / events, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _cost_alone(events: int) -> tuple[float, int]:
    # A child of a small server process: one of this process would start from its peak memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_cost, events).result()


def measure() -> Iterator[Result]:
    many, one = best_times(Run(KEYS), Run(1))
    yield speedup(f"{KEYS:,} interleaved keys, against one key", many, one, 0.5, EVENTS)

    keys = KEYS // 10
    two_cores, one_core = best_times(Run(keys, threads=2), Run(keys))
    yield speedup(f"Two cores against one, {keys:,} keys", two_cores, one_core, 1.7, EVENTS)

    layout = Stages(Fusion(), Alerter(), FIELDS, Options()).layout
    size = sum(kind.itemsize for kind in layout.values()) / 1000
    yield Result("State per key, Fusion, 1 field (kB)", f"{size:.0f} kB", "", size, 200, at_most=True)

    (short, short_peak), (long, long_peak) = _cost_alone(EVENTS), _cost_alone(10 * EVENTS)
    times = f"{long * 1e6:.2f} µs", f"{short * 1e6:.2f} µs"
    yield Result("Ten times the events: time per event", *times, long / short, 1.1, at_most=True)
    peaks = f"{long_peak / 1024:.0f} MiB", f"{short_peak / 1024:.0f} MiB"
    yield Result("Ten times the events: peak memory", *peaks, long_peak / short_peak, 1.1, at_most=True)
