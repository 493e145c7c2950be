"""Messages as records: their fields, key, timestamp and place."""

import contextlib
import struct
from collections.abc import Sequence

import msgspec
import numpy as np
import polars as pl
from aiokafka import ConsumerRecord

from stream_ad.connector import CAUSE, ORIGIN, RECORD_KEY, RECORD_TIME
from stream_ad.decoding import parse_messages
from stream_ad.settings import Settings
from stream_ad_connectors.kafka.address import Address
from stream_ad_connectors.kafka.avro import MAGIC, Registry
from stream_ad_connectors.kafka.reader import LOST

_FORWARDED = "stream-ad-origin"
_ORIGIN = struct.Struct(">qqq")
"""A forwarded message's first partition, offset and timestamp."""
_LAST_MILLISECOND = 2**63 // 10**6  # That nanoseconds can hold.


def forwarding_headers(message: ConsumerRecord) -> list[tuple[str, bytes]]:
    """The timestamp travels in a header, as an old one would have retention delete the copy at once."""
    origin = (_FORWARDED, _ORIGIN.pack(message.partition, message.offset, message.timestamp))
    return [origin, *message.headers] if message.value is None else [origin]


class Messages:
    """Reads the messages of the input topic, or with `forwarded` their copies in the repartition topic."""

    def __init__(self, address: Address, settings: Settings) -> None:
        self.settings = settings
        self._topic = address.topic
        self._keyed = address.options.message_key
        self._registry = Registry(address.options.registry) if address.options.registry else None

    def to_records(self, messages: Sequence[ConsumerRecord], forwarded: bool = False) -> pl.DataFrame:
        """One record per message, with a `CAUSE` where it is bad."""
        if forwarded:
            origins = b"".join([message.headers[0][1] for message in messages])
            partitions, offsets, stamps = np.frombuffer(origins, ">i8").astype(np.int64).reshape(-1, 3).T
        else:
            partitions = np.array([message.partition for message in messages], np.int64)
            offsets = np.array([message.offset for message in messages], np.int64)
            stamps = np.array([message.timestamp for message in messages], np.int64)
        causes: dict[int, str] = {}
        values = self._from_avro(messages, causes) if self._registry else [m.value for m in messages]
        records = parse_messages(values, pl.Series(offsets), self.settings)
        for row in records[CAUSE].is_not_null().arg_true():
            if loss := dict(messages[row].headers).get(LOST):
                causes[row] = loss.decode(errors="replace")
            elif not self._registry and (values[row] or b"").startswith(MAGIC):
                causes[row] = "not JSON; for Avro, add ?registry=URL"

        stamp = pl.lit(pl.Series(stamps))
        columns: dict[str, pl.Series | pl.Expr] = {
            ORIGIN: f"{self._topic}-" + pl.Series(partitions).cast(pl.String),
            RECORD_TIME: pl.when(stamp.is_between(0, _LAST_MILLISECOND)).then(stamp).cast(pl.Datetime("ms")),
        }
        if self._keyed:
            columns[RECORD_KEY] = self._keys([message.key for message in messages])
        if causes:
            columns[CAUSE] = records[CAUSE].clone().scatter(list(causes), list(causes.values()))
        return records.with_columns(**columns)

    def _from_avro(self, messages: Sequence[ConsumerRecord], causes: dict[int, str]) -> list[bytes | None]:
        assert self._registry
        values = [message.value for message in messages]
        for row, value in enumerate(values):
            if value and value.startswith(MAGIC):
                try:
                    values[row] = self._registry.to_json(value)
                except ValueError as error:
                    causes[row] = str(error)
        return values

    def _keys(self, keys: list[bytes | None]) -> pl.Series:
        if not self._registry:
            with contextlib.suppress(pl.exceptions.PolarsError):
                return pl.Series(keys, dtype=pl.Binary).cast(pl.String)
        names = {key: self._key_text(key) for key in set(keys) if key is not None}
        return pl.Series([key if key is None else names[key] for key in keys], dtype=pl.String)

    def _key_text(self, key: bytes) -> str:
        if self._registry and key.startswith(MAGIC):
            with contextlib.suppress(ValueError):  # A binary integer starts with zeros too.
                key = self._registry.to_json(key)
                return msgspec.json.decode(key, type=str)
        return key.decode(errors="backslashreplace")
