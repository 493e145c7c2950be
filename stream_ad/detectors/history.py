"""The recent past of one field, at three resolutions, with its gaps filled and its period."""

import numpy as np

from stream_ad.kernels.jit import Record, kernel
from stream_ad.kernels.period import strongest_period
from stream_ad.kernels.random import stagger

CELLS = 1024  # per level; a power of two, so that a mask wraps the ring
_LEVELS = 3
_SHIFT = 3  # a cell is the mean of 2**3 cells of the level below
REACH = CELLS << (_SHIFT * (_LEVELS - 1))

_FIRST_SURVEY, _SURVEY_EVERY = 64, 4096
_SAME_PERIOD = 0.15  # a smaller change refines the period, and keeps the window
_CLEARLY = 1.12  # how much stronger a longer rhythm must be than a shorter one, to be preferred
_ABSURD, _ABSURD_LEAP = 1e18, 1e6  # error codes such as 2**63: this large, and so many times all before

HISTORY = np.dtype(
    [
        ("count", "i8"),  # values stored, fill included
        ("filled_to", "i8"),  # the count after the last fill
        ("gap", "i8"),  # that fill's length
        ("gap_rate", "f8"),  # gaps per value, lately
        ("largest", "f8"),
        ("refused", "i8"),  # whether the last value was absurd
        ("signature", "i8"),  # the ups and downs of the first values
        ("survey_at", "i8"),
        ("period", "f8"),  # 0 until one is found
        ("window", "i8"),  # the period, held steady
        ("cells", "f8", (_LEVELS, CELLS)),
    ]
)


@kernel
def recall(history: Record, age: int) -> float:
    """The value `age` steps before the next one, from the finest level that still has it."""
    level = (age >= CELLS - 1) + (age >= (CELLS - 1) << _SHIFT)
    return history.cells[level, ((history.count - age) >> (_SHIFT * level)) & (CELLS - 1)]


@kernel
def total(history: Record, youngest: int, count: int) -> float:
    """The sum of `count` values, going back from the age `youngest`."""
    result = 0.0
    for age in range(youngest, youngest + count):
        result += recall(history, age)
    return result


@kernel
def recent(history: Record, value: float, out: np.ndarray) -> None:
    """The latest values, ending with `value`, which has not been stored yet."""
    last = len(out) - 1
    for i in range(last):
        out[i] = history.cells[0, (history.count - last + i) & (CELLS - 1)]
    out[last] = value


@kernel
def _push(history: Record, value: float) -> None:
    index = history.count
    history.count += 1
    for level in range(_LEVELS):
        history.cells[level, index & (CELLS - 1)] = value
        if (index + 1) % (1 << _SHIFT):
            break
        value = 0.0
        for back in range(1 << _SHIFT):
            value += history.cells[level, (index - back) & (CELLS - 1)] / (1 << _SHIFT)
        index >>= _SHIFT


@kernel
def skip(history: Record, steps: int) -> None:
    """Fill in for values that never came, so that the phase holds: last period's, or the last value."""
    if not (history.count and steps):
        return
    lag = max(1, int(history.period + 0.5))
    steps = steps if steps <= REACH else REACH + (steps - REACH) % lag
    if history.filled_to < history.count:
        history.gap = 0
        history.gap_rate += 1 / CELLS
    for _ in range(steps):
        _push(history, recall(history, lag))
    history.gap += steps
    history.filled_to = history.count


@kernel
def is_whole(history: Record, span: int) -> bool:
    """Whether a window that ends at the next value is fit to judge.

    Fill would look strange, except where short gaps are so common that they are part of what is normal.
    """
    if history.count + 1 < span:
        return False
    if history.count + 1 - span >= history.filled_to:
        return True
    return 8 * history.gap <= span and history.gap_rate * span > 0.25 and history.gap_rate * CELLS > 4


@kernel
def accepts(history: Record, value: float) -> bool:
    """Whether to learn from a tamed value. An absurd one counts only once it has come twice running."""
    return abs(value) <= max(_ABSURD, _ABSURD_LEAP * history.largest) or (
        history.refused != 0 and value == value
    )


@kernel
def remember(history: Record, value: float, work: np.ndarray) -> None:
    """Store a tamed value, or fill in for one that is missing or absurd. `work` holds `CELLS` floats."""
    if not accepts(history, value):
        history.refused = value == value
        skip(history, np.int64(1))
        return
    history.refused = 0
    history.largest = max(history.largest, abs(value))
    history.gap_rate = history.gap_rate * (1 - 1 / CELLS) if history.gap_rate > 1e-9 else 0.0
    if 0 < history.count < _FIRST_SURVEY // 2:
        history.signature = 2 * history.signature + (value > recall(history, np.int64(1)))
    _push(history, value)
    if history.count >= max(history.survey_at, _FIRST_SURVEY):
        history.survey_at = history.count + stagger(min(history.count // 4, _SURVEY_EVERY), history.signature)
        _survey(history, work)


@kernel
def _survey(history: Record, work: np.ndarray) -> None:
    """Look for the period at each level. The window changes once two surveys agree on another."""
    period = strength = 0.0
    for level in range(_LEVELS):
        stored = history.count >> (_SHIFT * level)
        n = min(stored, CELLS)
        for i in range(n):
            work[i] = history.cells[level, (stored - n + i) & (CELLS - 1)]
        found, size = strongest_period(work[:n])
        found *= 1 << (_SHIFT * level)
        if size > _CLEARLY * strength and abs(found - period) > _SAME_PERIOD * found:
            period, strength = found, size
        if stored <= CELLS:
            break
    if period:
        confirmed = not history.period or abs(period - history.period) <= _SAME_PERIOD * period
        if confirmed and abs(period - history.window) > _SAME_PERIOD * period:
            history.window = int(period + 0.5)
        history.period = period
