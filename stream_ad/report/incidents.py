"""The incidents worth showing: the worst and the latest, each as its newest record."""

import heapq
import math
from collections.abc import Iterator
from operator import attrgetter

import msgspec
import numpy as np
import polars as pl

from stream_ad.report.points import EXPECTED, REACH, SCORE, VALUE, X, position

WORST, LATEST = 4500, 500  # Far more than anyone reads, and a twentieth of the file.
_SILENCE_SEVERITY = 3.0  # A silence has no score. This is above most false alarms, and below glaring faults.
_MOST_DOUBLINGS = 10.0  # Of the distance from the expected range, which is infinite for a constant series.


class Incident(msgspec.Struct):
    """A record as sinks get it, with moments as X."""

    id: str
    state: str
    kind: str
    start: float
    reason: str
    key: str = ""
    end: float | None = None
    peak: float | None = None
    score: float | None = None
    fields: str | None = None
    value: float | None = None
    expected_low: float | None = None
    expected_high: float | None = None
    severity: float = 0.0

    def __post_init__(self) -> None:
        """Severity is the score, plus one for each doubling of the value's distance from its range."""
        self.severity = _SILENCE_SEVERITY if self.score is None else max(self.score, 0.0)
        if not (self.value is None or self.expected_low is None or self.expected_high is None):
            outside = max(self.value - self.expected_high, self.expected_low - self.value, 0.0)
            reach = max((self.expected_high - self.expected_low) / 2, math.ulp(0))
            self.severity += min(math.log2(1 + outside / reach), _MOST_DOUBLINGS)


class Incidents:
    def __init__(self) -> None:
        self.total = 0
        self._kept: dict[str, Incident] = {}

    def add(self, incident: Incident) -> None:
        self.total += incident.state == "open" or incident.kind == "alarm"
        self._kept[incident.id] = incident
        if len(self._kept) > 2 * (WORST + LATEST):
            self._kept = self.chosen()

    def chosen(self, count: int = WORST + LATEST) -> dict[str, Incident]:
        """At most `count`, by id, worst first. A tenth of the places are for the latest."""
        ranked = sorted(self._kept.values(), key=attrgetter("severity"), reverse=True)
        worst = count - count * LATEST // (WORST + LATEST)
        latest = {one.id for one in heapq.nlargest(count - worst, ranked[worst:], key=attrgetter("start"))}
        return {one.id: one for rank, one in enumerate(ranked) if rank < worst or one.id in latest}


def from_records(records: pl.DataFrame) -> list[Incident]:
    moments = (position(name, records.schema[name]) for name in ("start", "end", "peak"))
    return msgspec.convert(records.with_columns(moments).to_dicts(), list[Incident])


def from_alarms(keys: pl.Series, points: np.ndarray, fields: list[str]) -> Iterator[Incident]:
    """Stand-ins for records that were not saved: the alarm, and the field furthest from its range."""
    for key, point in zip(keys, points, strict=True):
        moment, score = point[SCORE, [X, VALUE]].tolist()
        with np.errstate(all="ignore"):
            distances = np.abs(point[:SCORE, VALUE] - point[:SCORE, EXPECTED]) / point[:SCORE, REACH]
        field = int(np.nan_to_num(distances, nan=-1).argmax())
        value, expected, reach = point[field, [VALUE, EXPECTED, REACH]].tolist()
        reason = f"{fields[field]} {value:.6g}, expected about {expected:.6g}; alarm"
        span = (expected - reach, expected + reach) if math.isfinite(expected + reach) else (None, None)
        name = f"{moment:.15g}-{key}"
        yield Incident(
            name, "closed", "alarm", moment, reason, key, moment, moment, score, fields[field], value, *span
        )
