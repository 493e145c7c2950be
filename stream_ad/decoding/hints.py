"""Warns of the commonest slip: several series in one input, and no --key."""

import logging

import polars as pl

from stream_ad.decoding.choice import Choice, listed

log = logging.getLogger("stream_ad")

_FEWEST_ROWS, _MOST_ROWS = 20, 50_000  # Enough to rule out chance, and a few turns of 10,000 series.
_MOST_FIELDS = 8  # A key is among the first, and a wide file must start quickly too.


def suggest_key(records: pl.DataFrame, choice: Choice) -> None:
    """If times repeat, and a field whose own values repeat tells those records apart."""
    if choice.keys or choice.time not in records.columns or len(records) < _FEWEST_ROWS:
        return
    records = records.head(_MOST_ROWS)
    moments = records.select(
        records[name] for name in (choice.time, choice.clock) if name and name in records
    )
    if 2 * moments.n_unique() > len(records):
        return
    for name in choice.ignored[:_MOST_FIELDS]:
        if name not in records or records[name].dtype.is_nested() or records[name].dtype == pl.Object:
            continue
        repeats = 2 * records[name].n_unique() <= len(records)
        if repeats and moments.hstack([records[name]]).n_unique() == len(records):
            shown = listed([name])
            log.warning("each %s looks like a series, but all are scored as one: add --key %s", shown, shown)
            return
