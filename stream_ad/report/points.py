"""Scores as points to draw: an array of (events, traces, 4), with a trace per field and the score last."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_ad.errors import InputError
from stream_ad.kernels.jit import kernel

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


def position(name: str, dtype: pl.DataType) -> pl.Expr:
    """Times or event numbers as X."""
    return pl.col(name).dt.epoch("us") / 1000 if dtype.is_temporal() else pl.col(name).cast(pl.Float64)


def to_points(scores: pl.DataFrame, columns: Columns, order: np.ndarray) -> np.ndarray:
    """Those rows, in that order. REACH, and X with no time, depend on a series' past and are left as NaN."""
    moments = position("time", scores.schema["time"]) if columns.timed else pl.repeat(np.nan, pl.len())
    x = scores.select(moments).to_series()
    score = scores["score"].set(scores["status"] != "ok", None)
    numbers = [x, *(scores[name] for name in (*columns.values, *columns.expected)), score]
    stacked, points = _scratch(len(numbers), len(scores)), _scratch(len(order), columns.traces, CELLS)
    _arrange(np.stack([column.to_numpy() for column in numbers], out=stacked), order, points)
    return points


def _scratch(*shape: int) -> np.ndarray:
    """NumPy would ask for huge pages, which on a virtual machine can cost more than all the work on them."""
    return np.ndarray(shape, buffer=bytearray(8 * math.prod(shape)))


@kernel
def _arrange(numbers: np.ndarray, order: np.ndarray, points: np.ndarray) -> None:
    width = points.shape[1] - 1
    for row in range(len(order)):
        for trace in range(width + 1):
            point, source = points[row, trace], order[row]
            point[X], point[REACH] = numbers[0, source], np.nan
            point[VALUE] = numbers[1 + trace if trace < width else 1 + 2 * width, source]
            point[EXPECTED] = numbers[1 + width + trace, source] if trace < width else np.nan


def by_key(keys: pl.Series) -> tuple[np.ndarray, dict[str, slice]]:
    """The order that brings each key's rows together, and where they then are."""
    groups = keys.to_frame("key").with_row_index().group_by("key", maintain_order=True).agg("index")
    stops = groups["index"].list.len().cum_sum().to_list()
    spans = dict(zip(groups["key"].to_list(), map(slice, [0, *stops], stops), strict=False))
    return groups["index"].explode().to_numpy().astype(np.int64), spans
