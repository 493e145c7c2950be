"""Seeded mutations of good input. Whatever comes of them must be accepted, or refused in plain words."""

import copy
import random
from pathlib import Path

from stream_ad.errors import StreamAdError

PIECES = [
    *" \t\n\0.,:;/\\?&=@#%*^$~-+_'\"[](){}e09é²٣\udcff\ufeff",
    *("://", "%00", "%ff", "**", "..", "nan", "inf", "1e999", "-1", "null", "true"),
    *("9" * 20, "9" * 5000, "a" * 5000, "[" * 5000, "-" * 5000),
]
WRONG_VALUES = [None, True, -1, 10**30, 0.5, "text", [], ["text"], {}, {"text": 1}]


def texts(good, count):
    """Each is a good text with a few spans replaced."""
    rng = random.Random(0)
    for _ in range(count):
        text = rng.choice(good)
        for _ in range(rng.randint(1, 3)):
            start = rng.choice([0, len(text), rng.randint(0, len(text)), rng.randint(0, len(text))])
            text = text[:start] + rng.choice(["", *PIECES]) + text[start + rng.choice([0, 0, 1, 4]) :]
        yield text


def documents(good):
    """A JSON document with each of its members in turn left out, or given a wrong value."""
    yield from copy.deepcopy(WRONG_VALUES)
    if isinstance(good, dict):
        for name, value in good.items():
            yield {other: kept for other, kept in good.items() if other != name}
            yield from (good | {name: wrong} for wrong in documents(value))


def crashes(attempt, cases):
    """One example of each kind of exception that a user would see as a traceback."""
    found, refused = {}, 0
    for case in cases:
        try:
            attempt(case)
        except StreamAdError:
            refused += 1
        except Exception as error:
            found.setdefault((type(error), _origin(error)), f"{error!r:.150} from {case!r:.200}")
    assert refused or found, "no case was bad enough to test anything"
    return [f"{place}: {example}" for (_, place), example in found.items()]


def _origin(error):
    """The last line of ours that the exception passed."""
    place, trace = None, error.__traceback__
    while trace:
        if trace.tb_frame.f_globals.get("__name__", "").startswith("stream_ad"):
            place = f"{Path(trace.tb_frame.f_code.co_filename).name}:{trace.tb_lineno}"
        trace = trace.tb_next
    return place
