"""Each Python interface on inputs that nothing was tuned to, and the slowest single event."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

import stream_ad
from benchmarks.harness import Result, best_times
from stream_ad import KCM, SAND, Alarms, Fusion

EVENTS = 200_000


def cycle(period: float, events: int = EVENTS, width: int = 1) -> np.ndarray:
    noise = np.random.default_rng(0).normal(0, 0.1, (events, width))
    return np.sin(2 * np.pi * np.arange(events)[:, None] / period + np.arange(width)) + noise


def kinds_of_values() -> dict[str, np.ndarray]:
    chance = np.random.default_rng(1).random((EVENTS, 1))
    return {
        "period 5": cycle(5),
        "period 10,000": cycle(10_000),
        "flat": np.ones((EVENTS, 1)),
        "lively, then flat": cycle(50) * (np.arange(EVENTS) < 2000)[:, None],
        "sparse": 1.0 * (chance < 0.01),
        "denormal": cycle(50) * 1e-310,
        "a third missing": np.where(chance < 1 / 3, np.nan, cycle(50)),
        "200 fields, per value": cycle(50, EVENTS // 40, 200),
    }


def per_event(work: str, job: Callable[[], object], events: int, repeats: int = 3) -> Result:
    [seconds] = best_times(job, repeats=repeats)
    return Result(work, f"{seconds / events * 1e6:,.2f} µs", "", seconds / events * 1e6, None)


def slowest_kind(make: Callable[[], Fusion | KCM | SAND]) -> Result:
    rows = [
        per_event(kind, lambda values=values: make().update_many(values), values.size)
        for kind, values in kinds_of_values().items()
    ]
    figures = "; ".join(f"{row.work} {row.figure:.2g}" for row in rows)
    return max(rows, key=lambda row: row.figure)._replace(work=f"`{make.__name__}`, worst of: {figures}")


def slowest_event(make: Callable[[], Fusion | KCM | SAND]) -> Result:
    """Refits fall on the same events in each lap, so the least of the laps leaves out chance delays."""
    times = np.empty((3, 70_000))
    for lap in times:
        model = make()
        for t, value in enumerate(cycle(288, len(lap))[:, 0].tolist()):
            start = time.perf_counter()
            model.learn_one({"value": value})
            lap[t] = time.perf_counter() - start
    worst = times.min(axis=0).max() * 1e3
    return Result(f"`{make.__name__}`: the slowest single event", f"{worst:.2f} ms", "", worst, None)


def frames() -> Iterator[Result]:
    for rows, keys in ((100, 1), (10_000_000, 1), (2_000_000, 100_000)):
        frame = pl.DataFrame({"host": np.arange(rows) % keys, "value": cycle(50, rows)[:, 0]})
        work = f"`score(frame)`, {rows:,} rows, {keys:,} series"
        yield per_event(
            work, lambda f=frame: stream_ad.score(f, key="host", threads=1), rows, 1 + (rows < 1e6)
        )


def alarms_loop(events: int = 20_000) -> Result:
    def loop() -> None:
        alarms = Alarms(Fusion())
        for value in cycle(50, events)[:, 0].tolist():
            alarms.update({"value": value})

    return per_event("`Alarms(Fusion()).update`", loop, events)


def measure() -> Iterator[Result]:
    for make in (Fusion, KCM, SAND):
        yield slowest_kind(make)
        yield slowest_event(make)
    yield alarms_loop()
    yield from frames()
