"""Incident records as the frame that sinks receive."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from stream_ad.alerts.incident import describe

_TEXT, _NUMBER = pl.String(), pl.Float64()


def incidents_frame(
    records: np.ndarray, keys: pl.Series | None, fields: Sequence[str], time: pl.Datetime | None
) -> pl.DataFrame:
    """One row per record. `keys` has each record's key, and `time` is the type of the input's time."""
    schema = {"id": _TEXT, "state": _TEXT, "key": _TEXT, "kind": _TEXT}
    moments = dict.fromkeys(("start", "end", "peak"), pl.Int64())
    details = {"score": _NUMBER, "fields": _TEXT, "value": _NUMBER, "expected_low": _NUMBER}
    details |= {"expected_high": _NUMBER, "reason": _TEXT}
    names = [""] * len(records) if keys is None else keys.to_list()
    frame = pl.DataFrame(describe(records, names, fields), {**schema, **moments, **details}, orient="row")
    if time is not None:
        frame = frame.with_columns(pl.col(*moments).cast(pl.Datetime("ns", time.time_zone)).cast(time))
    return frame.drop("key") if keys is None else frame
