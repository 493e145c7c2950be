"""Incident records put into words."""

import hashlib
import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from stream_ad.alerts.records import CLOSED, KINDS, PHASES, SILENT


class Incident(NamedTuple):
    """An incident as known when it opened or closed."""

    id: str
    state: str
    key: str
    kind: str
    start: Any
    end: Any
    peak: Any
    score: float | None
    fields: str | None
    value: float | None
    expected_low: float | None
    expected_high: float | None
    reason: str


def describe(records: np.ndarray, keys: Sequence[str], fields: Sequence[str]) -> list[Incident]:
    """`keys` has each record's key, and `fields` names the value columns."""
    columns = (records[name].tolist() for name in records.dtype.names or ())
    rows = (dict(zip(records.dtype.names or (), row, strict=True)) for row in zip(*columns, strict=True))
    return [_incident(row, key, fields) for row, key in zip(rows, keys, strict=True)]


def _incident(record: dict[str, Any], key: str, fields: Sequence[str]) -> Incident:
    silent, kind = record["kind"] == SILENT, KINDS[record["kind"]]
    identity = f"{record['opened']} {record['event']} {silent} {key}"
    name = hashlib.blake2b(identity.encode(), digest_size=8).hexdigest()
    end = record["end"] if record["phase"] == CLOSED else None
    head = (name, PHASES[record["phase"]], key, kind, record["start"], end)
    if silent:
        lapse, spacing = _duration(record["end"] - record["start"]), _duration(record["spacing"])
        reason = f"no event for {lapse}, expected one every {spacing}; silent"
        return Incident(*head, None, None, None, None, None, None, reason)
    if not record["blamed"]:
        reason = f"score {record['score']:.3g}; {kind}"
        return Incident(*head, record["peak"], record["score"], None, None, None, None, reason)
    first, *others = blamed = [fields[index] for index in record["fields"][: record["blamed"]]]
    numbers = record["value"], record["low"], record["high"]
    value, low, high = _rounded(*numbers)
    reason = f"{first} {value}, expected {low if low == high else f'{low} to {high}'}"
    reason += f" (also {', '.join(others)}); {kind}" if others else f"; {kind}"
    return Incident(*head, record["peak"], record["score"], ",".join(blamed), *numbers, reason)


def _rounded(value: float, low: float, high: float) -> list[str]:
    """Three significant digits each, or as many more as it takes to tell them apart.

    >>> _rounded(412.3, 95.04, 130.2)
    ['412', '95', '130']
    >>> _rounded(1e9 + 50.12, 1e9 - 3.21, 1e9 + 3.21)
    ['1000000050.1', '999999996.8', '1000000003.2']
    """
    detail = (high - low) or abs(value - high) or abs(value) or 1.0
    texts = []
    for number in (value, low, high):
        digits = _magnitude(number) - _magnitude(detail) + 2 if number else 1
        rounded = float(f"{number:.{min(max(digits, 3), 15)}g}")
        texts.append(f"{rounded + 0.0:.15g}")
    return texts


def _magnitude(number: float) -> int:
    return math.floor(math.log10(min(abs(number), 1e308)))


def _duration(nanoseconds: int) -> str:
    """
    >>> _duration(90 * 10**9), _duration(25 * 10**7), _duration(26 * 3600 * 10**9)
    ('90s', '0.25s', '26h')
    """
    lapse = timedelta(microseconds=nanoseconds / 1000)
    for letter, unit in (("d", timedelta(days=1)), ("h", timedelta(hours=1)), ("m", timedelta(minutes=1))):
        if lapse >= 2 * unit or lapse == unit:
            return f"{round(lapse / unit, 1):g}{letter}"
    return f"{lapse.total_seconds():.3g}s"
