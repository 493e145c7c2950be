"""Labelled series, read as `stream-ad run` would read them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_ad.connector import Chunk
from stream_ad.decoding import Choice, Decoder
from stream_ad.errors import InputError
from stream_ad.pipeline.connectors import open_source
from stream_ad.settings import Settings

log = logging.getLogger("stream_ad")

LABEL_NAMES = ("label", "labels", "anomaly", "is_anomaly")
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


class Labelled(NamedTuple):
    name: str
    events: pl.DataFrame
    """In time order, without key or label."""
    label: np.ndarray
    """1 on anomalous events, else 0."""


def read_labelled(url: str, settings: Settings, label: str | None = None) -> Iterator[Labelled]:
    """Each series of a file, or of each file that a glob matches."""
    for path in map(str, getattr(open_source([url], settings), "paths", None) or [url]):
        events, label_name = _read(path, settings, label)
        if not (known := events[label_name].fill_null(0).is_in([0.0, 1.0])).all():
            odd = events[label_name].filter(~known)[0]
            raise InputError(f"{path}: {label_name!r} must be 1 for an anomaly and 0 otherwise, not {odd:g}")
        if "time" in events:
            events = events.sort("time", maintain_order=True)
        for series in events.partition_by("key") if "key" in events else [events]:
            name = f"{path}: {series['key'][0]}" if "key" in events else path
            labels = series[label_name].fill_null(0).cast(pl.Int8).to_numpy()
            yield Labelled(name, series.drop("key", label_name, strict=False), labels)


def _read(path: str, settings: Settings, label: str | None) -> tuple[pl.DataFrame, str]:
    # A source that sorts by time drops the fields that are not scored, so sorting is left until later.
    chunks = [*open_source([path], settings.model_copy(update={"time": "none"})).read()]
    choice = _choose(path, chunks, settings)
    fields = {name.casefold(): name for name in (*choice.values, *choice.ignored)}
    names = [label] if label else LABEL_NAMES
    if not (found := next((fields[name.casefold()] for name in names if name.casefold() in fields), None)):
        raise InputError(f"{path} has no label field {' or '.join(map(repr, names))}: name it with --label")
    if [*choice.values] == [found]:
        raise InputError(f"{path} has no numeric field to score besides the label")
    decoder = Decoder(settings, replace(choice, values=choice.values | {found: settings.decimal}))
    frames, rejects = [], []
    for chunk in chunks:
        spelled = pl.col(found).cast(pl.String).str.strip_chars().str.to_lowercase().replace(_WORDS)
        records = chunk.records.with_columns(spelled) if found in chunk.records else chunk.records
        decoded = decoder.decode(chunk._replace(records=records))
        frames += [] if decoded.events is None else [decoded.events]
        rejects += decoded.rejects.select("place", "cause").rows()
    events = pl.concat(frames)
    if events.is_empty():
        raise InputError(f"{path} has no readable records" + (f": {rejects[0][1]}" if rejects else ""))
    if rejects:
        log.warning("%s: left out %d bad records; the first is at %d: %s", path, len(rejects), *rejects[0])
    return events, found


def _choose(path: str, chunks: list[Chunk], settings: Settings) -> Choice:
    decoder = Decoder(settings)
    for chunk in chunks:
        decoder.decode(chunk)
        if decoder.choice:
            return decoder.choice
    raise InputError(f"{path} has no records with a numeric field")
