"""Timing and the result row that every benchmark yields."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Result(NamedTuple):
    """`figure` is held against `target`: from below, or from above if `at_most`."""

    work: str
    ours: str
    peer: str
    figure: float
    target: float | None
    at_most: bool = False

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        return self.figure <= self.target if self.at_most else self.figure >= self.target


def best_times(*jobs: Callable[[], object], repeats: int = 3) -> list[float]:
    """Each job's least seconds. The jobs take turns, so that a busy moment slows all alike."""
    times = [float("inf")] * len(jobs)
    for _ in range(repeats):
        for i, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            times[i] = min(times[i], time.perf_counter() - start)
    return times


def speedup(work: str, ours: float, peer: float, target: float | None, events: int | None = None) -> Result:
    """The row for two times in seconds, shown per event if `events` is given."""

    def show(seconds: float) -> str:
        return f"{seconds / events * 1e6:.2f} µs" if events else f"{seconds:.3f} s"

    return Result(work, show(ours), show(peer), peer / ours, target)
