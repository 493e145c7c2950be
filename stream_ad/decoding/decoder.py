"""Chunks of records in, events and dead letters out."""

import logging
from dataclasses import asdict
from typing import Any, NamedTuple

import msgspec
import polars as pl

from stream_ad.connector import CAUSE, METADATA, ORIGIN, PLACE, RAW, RECORD_KEY, REJECTS, Chunk
from stream_ad.decoding import limits
from stream_ad.decoding.choice import Choice, choose, listed, says_total
from stream_ad.decoding.hints import suggest_key
from stream_ad.decoding.lack import NothingToScore
from stream_ad.decoding.numbers import is_blank, is_numeric, parse_numbers
from stream_ad.decoding.times import parse_times
from stream_ad.decoding.zones import LocalClock
from stream_ad.errors import InputError
from stream_ad.settings import Settings

log = logging.getLogger("stream_ad")

_MOST_NOTICED = 100  # A stream may invent field names without end.
PATIENCE = 1000
"""Live records that may lack the fields, such as a log's first lines, before that is an error."""
KEY_SEPARATOR = "|"


class Decoded(NamedTuple):
    events: pl.DataFrame | None
    """`key`, `time` and the values. None until the fields are chosen."""
    rejects: pl.DataFrame


class Decoder:
    def __init__(self, settings: Settings, choice: Choice | None = None) -> None:
        self.settings = settings
        self.choice = choice
        self._clock = LocalClock()
        self._passed_over = 0
        self._lack = "the input has no records"
        self._noticed: set[str] = set()

    def decode(self, chunk: Chunk) -> Decoded:
        records, rejects = chunk.records, [pl.DataFrame(schema=REJECTS)]
        if self.choice is None:
            causes = self._choose(chunk)
            rejects.append(_dead_letters(records.head(len(causes)), causes, chunk.origin))
            records = records.slice(len(causes))
            if self.choice and not self.settings.every:  # With intervals, it may be meant.
                suggest_key(records, self.choice)
        if self.choice is None:
            return Decoded(None, pl.concat(rejects))
        self._notice_late_fields(records, self.choice)
        events, causes = self.parse(records)
        if causes.count():
            bad = causes.is_not_null()
            rejects.append(_dead_letters(records.filter(bad), causes.filter(bad), chunk.origin))
            events = events.filter(~bad)
        if self.settings.per_column:
            events = _one_series_per_column(events, list(self.choice.values))
        return Decoded(events, pl.concat(rejects))

    def parse(self, records: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
        """An event for every record, and the first thing wrong with each, or null."""
        assert self.choice
        causes = field(records, CAUSE).clone()

        def blame(rows: pl.Series, cause: str | pl.Series) -> None:
            if len(rows):
                causes.scatter(rows, pl.select(pl.coalesce(causes[rows], pl.lit(cause))).to_series())

        events, keys = {}, None
        if self.choice.keys:
            keys = events["key"] = self.keys(records)
            blame(keys.is_null().arg_true(), f"no key in {', '.join(map(repr, self.choice.keys))}")
            blame(keys.str.contains("\ufffd", literal=True).arg_true(), "the key is not UTF-8 text")
            blame((keys.str.len_bytes() > limits.MAX_KEY_BYTES).arg_true(), limits.KEY_TOO_LONG)
        if self.choice.time:
            text, events["time"] = self.times(records, keys)
            if len(rows := events["time"].is_null().arg_true()):
                blame(rows, _quote(text[rows], "time"))
        elif self.choice.ignored:
            blame(says_total(field(records, self.choice.ignored[0])).arg_true(), "a totals row")
        for name, mark in self.choice.values.items():
            text = field(records, name)
            numbers = events[event_name(name)] = parse_numbers(text, mark)
            if numbers.null_count() > text.null_count():
                rows = (numbers.is_null() & text.is_not_null()).arg_true()
                rows = rows.filter(~is_blank(text[rows]))
                blame(rows, _quote(text[rows], "number"))
        return pl.DataFrame(events), causes

    def keys(self, records: pl.DataFrame) -> pl.Series:
        """Each record's series key: null if every key field is empty."""
        assert self.choice
        parts = [_as_text(field(records, name)).fill_null("") for name in self.choice.keys]
        if self.choice.keys == [RECORD_KEY]:
            return parts[0]  # Messages without a key are one series.
        if len(parts) > 1:
            parts = [part.str.replace_all(r"[|\\]", r"\${0}") for part in parts]
        key = pl.concat_str(parts, separator=KEY_SEPARATOR) if len(parts) > 1 else pl.lit(parts[0])
        return pl.select(key=pl.when(key != KEY_SEPARATOR * (len(parts) - 1)).then(key)).to_series()

    def times(self, records: pl.DataFrame, keys: pl.Series | None) -> tuple[pl.Series, pl.Series]:
        """The time field as it was given, and parsed."""
        assert self.choice
        assert self.choice.time
        given = field(records, self.choice.time)
        if self.choice.clock and self.choice.clock in records:
            given = _as_text(given) + " " + _as_text(records[self.choice.clock])
        times, local = parse_times(given, self.choice.time_format)
        if self.settings.time_zone and self.choice.time not in METADATA:
            times = self._clock.to_utc(times, local, keys, self.settings.time_zone)
        return given, times

    def finish(self) -> None:
        """At the end of the input, raise if nothing in it could be scored."""
        if self.choice is None:
            raise InputError(self._lack)

    def snapshot(self) -> dict[str, Any]:
        choice = self.choice and asdict(self.choice) | {"values": list(self.choice.values.items())}
        return {"choice": choice, "clock": asdict(self._clock), "passed_over": self._passed_over}

    def restore(self, snapshot: dict[str, Any]) -> None:
        choice = snapshot["choice"]
        self.choice = msgspec.convert(choice | {"values": dict(choice["values"])}, Choice) if choice else None
        self._clock = msgspec.convert(snapshot["clock"], LocalClock)
        self._passed_over = int(snapshot["passed_over"])

    def _choose(self, chunk: Chunk) -> pl.Series:
        """Choose the fields if possible. Returns why each record before that point was of no use."""
        causes: list[str] = []
        if chunk.sample is not None:
            try:
                self.choice = choose(chunk.sample, self.settings)
            except InputError as error:
                # Only input with an end has shown all of its fields.
                if chunk.progress is not None or not isinstance(error, NothingToScore):
                    raise InputError(f"{chunk.origin}: {error}" if chunk.origin else str(error)) from None
        while self.choice is None and len(causes) < len(chunk.records):
            record = chunk.records.slice(len(causes), 1)
            try:
                # Which empty columns a record has depends on its neighbours in the chunk.
                filled = [column for column in record if column.count() or column.name == RECORD_KEY]
                self.choice = choose(pl.DataFrame(filled), self.settings)
            except NothingToScore as lack:
                self._lack = str(lack)
                self._passed_over += 1
                if self._passed_over >= PATIENCE:
                    raise InputError(f"after {PATIENCE:,} records, {lack}") from None
                causes.append(field(record, CAUSE)[0] or str(lack))
        return pl.Series(causes, dtype=pl.String)

    def _notice_late_fields(self, records: pl.DataFrame, choice: Choice) -> None:
        if self.settings.values:
            return
        known = {*METADATA, *choice.keys, *choice.values, *choice.ignored, choice.time, choice.clock}
        late = []
        for name in records.columns:
            if name in known or name in self._noticed or len(self._noticed) >= _MOST_NOTICED:
                continue
            if len(cells := records[name].drop_nulls().head(1)) and not is_blank(cells).all():
                self._noticed.add(name)
                late += [name] if is_numeric(cells) else []
        if late:
            log.warning("%s came too late to be scored: name the fields to score in --values", listed(late))


def field(records: pl.DataFrame, name: str) -> pl.Series:
    """A field, or nulls where the records lack it."""
    if name in records:
        column = records[name]
        return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum, pl.Null) else column
    return pl.repeat(None, len(records), dtype=pl.String, eager=True).alias(name)


def _as_text(column: pl.Series) -> pl.Series:
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise InputError(f"field {column.name!r} is a {column.dtype}, which cannot be read as text") from None


def event_name(name: str) -> str:
    return f"value_{name}" if name in ("key", "time") else name


def _quote(cells: pl.Series, kind: str) -> pl.Series:
    text = _as_text(cells).str.slice(0, 80)
    wrong = pl.concat_str(pl.lit(f"{cells.name!r} is not a {kind}: "), text)
    return pl.select(wrong.fill_null(f"{cells.name!r} is missing")).to_series()


def _dead_letters(records: pl.DataFrame, causes: pl.Series, origin: str) -> pl.DataFrame:
    if records.is_empty():
        return pl.DataFrame(schema=REJECTS)
    origins = field(records, ORIGIN).fill_null(origin)
    return pl.DataFrame([origins, records[PLACE], causes, record_text(records)], schema=REJECTS)


def record_text(records: pl.DataFrame) -> pl.Series:
    """Records as they came, or as JSON if they came as columns."""
    fields = records.drop(METADATA, strict=False).select(~pl.selectors.binary() & ~pl.selectors.object())
    if RAW in records or not fields.width:
        return field(records, RAW)
    return fields.to_struct().struct.json_encode()


def _one_series_per_column(events: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Record by record, so that the order of events does not depend on where chunks end."""
    if not names:
        return events
    cells = pl.int_range(len(events) * len(names), dtype=pl.UInt32, eager=True)
    rows, columns = cells // len(names), cells % len(names)
    keys = pl.Series("key", names)[columns]
    if "key" in events:
        keys = events["key"][rows] + KEY_SEPARATOR + keys
    values = pl.concat([events[event_name(name)] for name in names], rechunk=True)
    times = [events["time"][rows]] if "time" in events else []
    return pl.DataFrame([keys, *times, values[columns * len(events) + rows].alias("value")])
