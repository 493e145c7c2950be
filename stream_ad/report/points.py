"""Scores as points to draw: an array of (events, traces, 4), with a trace per field and the score last."""

from typing import NamedTuple

import numpy as np
import polars as pl

from stream_ad.errors import InputError

X, VALUE, EXPECTED, REACH = range(CELLS := 4)
"""X is milliseconds since 1970, or the series' event number. REACH is half the expected range."""
SCORE = -1

_EXPECTED = "expected_"


class Columns(NamedTuple):
    """What a frame of scores holds."""

    values: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()
    keyed: bool = False
    timed: bool = False
    zoned: bool = False

    @classmethod
    def of(cls, schema: pl.Schema) -> "Columns":
        names = schema.names()
        if not {"score", "alarm", "status"} <= set(names) or not names[-1].startswith(_EXPECTED):
            raise InputError("these are not scores as `stream-ad run --to FILE` writes them")
        # A value may be called anything, even `key` or `time`, so go by position.
        expected, score = names[names.index("status") + 1 :], names.index("score")
        first = max(score - len(expected), 0)
        zoned = bool(getattr(schema.get("time"), "time_zone", None))
        head = names[:first]
        return cls(tuple(names[first:score]), tuple(expected), "key" in head, "time" in head, zoned)

    @property
    def fields(self) -> list[str]:
        """The names that incidents use."""
        return [name.removeprefix(_EXPECTED) for name in self.expected]

    @property
    def traces(self) -> int:
        return len(self.values) + 1


def position(column: pl.Series) -> pl.Series:
    """Times or event numbers as X."""
    return column.dt.epoch("us") / 1000 if column.dtype.is_temporal() else column.cast(pl.Float64)


def to_points(scores: pl.DataFrame, columns: Columns) -> np.ndarray:
    """REACH, and X where there is no time, are left as NaN: they depend on a series' past."""
    cells = np.full((columns.traces, CELLS, len(scores)), np.nan)
    if columns.timed:
        cells[:, X] = position(scores["time"]).to_numpy()
    for trace, name in enumerate([*columns.values, "score"]):
        cells[trace, VALUE] = scores[name].to_numpy()
    for trace, name in enumerate(columns.expected):
        cells[trace, EXPECTED] = scores[name].to_numpy()
    cells[SCORE, VALUE, (scores["status"] != "ok").to_numpy()] = np.nan
    return np.ascontiguousarray(cells.transpose(2, 0, 1))


def by_key(keys: pl.Series) -> tuple[np.ndarray, dict[str, slice]]:
    """The order that brings each key's rows together, and where they then are."""
    groups = keys.to_frame("key").with_row_index().group_by("key", maintain_order=True).agg("index")
    stops = groups["index"].list.len().cum_sum().to_list()
    spans = dict(zip(groups["key"].to_list(), map(slice, [0, *stops], stops), strict=False))
    return groups["index"].explode().to_numpy(), spans
