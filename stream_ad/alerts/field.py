"""The plain signs of trouble in one field, which are watched beside the detector's score."""

import math

import numpy as np

from stream_ad.alerts.tail import ROUNDING, end_block, exceeds
from stream_ad.kernels.jit import kernel

VALUE, LEVEL, SHIFT, ROUGHNESS = range(SIGNALS := 4)
"""The value; its slow mean; its fast mean less the slow one; and the log of the mean size of its steps."""
HIGH, LOW = 0, 1

FAST, SLOW, ROUGH, USUAL = 8, 64, 16, 256
"""Events that the means span: of values, of steps, and of what counts as the usual error."""
LARGEST = 1e300
"""Beyond this, sums of values could overflow."""
SMALLEST = 1e-300
"""A mean that comes this close has arrived. Otherwise it would end in slow, denormal numbers."""

FIELD = np.dtype(
    [
        ("seen", np.int64),  # values since the means began
        ("last", np.float64),
        ("fast", np.float64),
        ("slow", np.float64),
        ("rough", np.float64),
        ("noise", np.float64),  # the usual step
        ("error", np.float64),  # the usual distance from the expected value
        ("peaks", np.float64, 2),  # of the value's previous block, on either side
        ("limits", np.float64, 2),  # on either side, of the values that go into the means
        # Of the current event:
        ("present", np.bool_),
        ("value", np.float64),
        ("expected", np.float64),
        ("raised", np.int64),  # a bit for each tail that is passed
        ("since", np.int64),  # when the last of those began to rise
        # Of the current episode:
        ("ever_raised", np.int64),
        ("worst", np.float64),
        ("at_worst", np.bool_),
        ("outside", np.int64, 2),  # large departures on either side
        ("fault", np.float64),
    ],
    align=True,
)


@kernel
def follow(mean: float, value: float, span: float) -> float:
    """An exponential moving mean, one value on."""
    return mean + (value - mean) / span if abs(value - mean) > SMALLEST else value


@kernel
def observe(field: np.record, tails: np.ndarray, value: float, expected: float, now: int) -> None:
    """Take in a value, and note in `field.raised` which of its signals are over their bars."""
    field.value = value = min(max(value, -LARGEST), LARGEST)
    field.expected = expected if abs(expected) <= LARGEST else field.fast if field.seen else value
    field.since = -(2**63)
    signals = SIGNALS if tails[VALUE, HIGH].ready else 1
    if signals > 1:
        _smooth(field, _limited(field, value))
    roughness = math.log(_roughness(field))
    for index in range(signals):
        signal = (value, field.slow, field.fast - field.slow, roughness)[index]
        for side in range(2):
            if exceeds(tails[index, side], -signal if side == LOW else signal, now):
                field.raised |= 1 << (2 * index + side)
                field.since = max(field.since, tails[index, side].since)


@kernel
def _smooth(field: np.record, value: float) -> None:
    field.seen += 1
    field.fast = follow(field.fast, value, float(min(field.seen, FAST)))
    field.slow = follow(field.slow, value, float(min(field.seen, SLOW)))
    field.rough = follow(field.rough, abs(value - field.last), float(min(field.seen, ROUGH)))
    field.last = value


@kernel
def _roughness(field: np.record) -> float:
    return max(field.rough, ROUNDING * abs(field.slow), SMALLEST)


@kernel
def refit(field: np.record, tails: np.ndarray, memory: float, rarity: float) -> None:
    """End a block: see `end_block`."""
    if tails[VALUE, HIGH].filling:
        size = abs(field.slow if field.seen else field.value)
        for signal in range(SIGNALS):
            end_block(
                tails[signal], memory, rarity, size / _roughness(field) if signal == ROUGHNESS else size
            )
        _set_limits(field, tails[VALUE])


@kernel
def learn_usual(field: np.record) -> None:
    """Learn from an event that is no part of an episode."""
    span = float(min(field.seen, USUAL))
    if span:
        field.error = follow(field.error, abs(field.last - _limited(field, field.expected)), span)
        field.noise = follow(field.noise, field.rough, span)


@kernel
def _set_limits(field: np.record, sides: np.ndarray) -> None:
    """Keep absurd values out of the means, which would never forget them, but let a new level in.

    A value may be twice as far out as the bars, or as far as the last two blocks both were.
    """
    width = sides[HIGH].bar + sides[LOW].bar
    for side in range(2):
        field.limits[side] = max(sides[side].bar + width, min(sides[side].peak, field.peaks[side]))
        field.limits[side] = min(field.limits[side], LARGEST)
        field.peaks[side] = sides[side].peak
    field.last = _limited(field, field.last if field.seen else field.value)
    field.fast, field.slow = _limited(field, field.fast), _limited(field, field.slow)
    field.rough = min(field.rough, field.limits[HIGH] + field.limits[LOW])


@kernel
def _limited(field: np.record, value: float) -> float:
    return min(max(value, -field.limits[LOW]), field.limits[HIGH])
