"""The one thing that users set: how many false incidents they will put up with."""

import re
from typing import NamedTuple

from stream_ad.errors import SettingsError

_NUMBER = r"\d+(?:\.\d+)?(?:e\d+)?"
_FORM = re.compile(rf"({_NUMBER})\s*(?:/|per|in)\s*({_NUMBER})?\s*([a-z]*)")
_THOUSANDS = re.compile(r"(?<=\d)[,_](?=\d{3}(?!\d))")
_SECONDS = {
    "s": 1,
    "second": 1,
    "m": 60,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hour": 3600,
    "d": 86_400,
    "day": 86_400,
    "w": 7 * 86_400,
    "week": 7 * 86_400,
    "month": 30 * 86_400,
    "year": 365 * 86_400,
}


class Budget(NamedTuple):
    """The least mean distance between the false incidents of one series."""

    distance: float
    """In nanoseconds if `timed`, else in events."""
    timed: bool

    @classmethod
    def parse(cls, text: str) -> "Budget":
        """
        >>> Budget.parse("2/10000")
        Budget(distance=5000.0, timed=False)
        >>> Budget.parse("1 per minute")
        Budget(distance=60000000000.0, timed=True)
        """
        if match := _FORM.fullmatch(_THOUSANDS.sub("", str(text).strip().lower())):
            incidents, length, unit = float(match[1]), float(match[2] or 1), match[3]
            unit = unit if len(unit) <= 2 else unit.removesuffix("s")
            if incidents > 0 and 0 < length / incidents < 1e15:
                if unit in _SECONDS:
                    return cls(length * _SECONDS[unit] * 1e9 / incidents, timed=True)
                if unit in ("", "event") and length > incidents:
                    return cls(length / incidents, timed=False)
        raise SettingsError(
            f"budget {text!r} is not a rate of false incidents: "
            "write it like 1/10000 (per events), 1/day, 2/week or 1/12h"
        )
