"""The plain signs of trouble in one field, which are watched beside the detector's score."""

import math

import numpy as np

from stream_ad.alerts.signals import ERROR, FIELD_SIGNALS, HIGH, LEVEL, LOW, SIGNALS, VALUE
from stream_ad.alerts.tail import ROUNDING, STEADY_BLOCKS, end_block, strength
from stream_ad.kernels.jit import Record, kernel

RECENT, USUAL = 16, 256
"""Events that the means span: of the level and roughness, and of what counts as the usual error."""
WIDTHS = 10.0
"""A value is absurd if it lies this many times further beyond a bar than the bars are apart.
A young field allows one such width, as the tails of its means cannot yet tell a stray."""
LEAST_ERROR = 2.0
"""The least swing of the error, in usual steps: a little under that of a true forecast of noise."""
COMMON = 4
"""A value is common once more than this many peaks have reached it."""
EXACT = 1e-5
"""An error below this share of the usual step is rounding."""
LARGEST = 1e300
"""Beyond this, sums of values could overflow."""
SMALLEST = 1e-300
"""A mean that comes this close has arrived. Otherwise it would end in slow, denormal numbers."""

FIELD = np.dtype(
    [
        ("seen", np.int64),  # values since the means began
        ("last", np.float64),
        ("level", np.float64),
        ("rough", np.float64),
        ("noise", np.float64),  # the usual step
        ("grain", np.float64),  # the least step that was not 0: 1 for counts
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
        ("worst", np.float64),  # the largest departure
        ("worst_value", np.float64),
        ("worst_expected", np.float64),
        ("worst_at", np.int64),
        ("outside_at", np.int64),  # the moment of the last large departure
        ("outside", np.int64, 2),  # large departures on either side
        ("held", np.int64),  # values in a row beyond the level's bars
        ("longest_held", np.int64),
        ("fault", np.float64),
    ],
    align=True,
)


@kernel
def follow(mean: float, value: float, span: float) -> float:
    """An exponential moving mean, one value on."""
    return mean + (value - mean) / span if abs(value - mean) > SMALLEST else value


@kernel
def observe(field: Record, tails: np.ndarray, value: float, expected: float, now: int) -> float:
    """Take in a value. Gives the strength of the strongest signal."""
    value = min(max(value, -LARGEST), LARGEST)
    step = abs(value - field.value)
    if tails[VALUE, HIGH].blocks and step > 0 and (step < field.grain or field.grain == 0):
        field.grain = step
    field.value = value
    field.expected = expected if abs(expected) <= LARGEST else field.level if field.seen else value
    field.since, strongest = -(2**63), 0.0
    signals = FIELD_SIGNALS if tails[VALUE, HIGH].ready else 1
    if signals > 1:
        _smooth(field, _limited(field, value))
    roughness = math.log(_roughness(field))
    for index in range(signals):
        height = (value, value - field.expected, field.level, roughness)[index]
        for side in range(2):
            tail = tails[index, side]
            own = strength(tail, -height if side == LOW else height, now)
            strongest = max(strongest, own)
            if own > 1:
                field.raised |= 1 << (2 * index + side)
                field.since = max(field.since, tail.since)
    return strongest


@kernel
def as_expected(field: Record) -> bool:
    """Whether the detector foresaw the value exactly."""
    return abs(field.value - field.expected) < EXACT * field.noise


@kernel
def _smooth(field: Record, value: float) -> None:
    field.seen += 1
    span = float(min(field.seen, RECENT))
    field.level = follow(field.level, value, span)
    field.rough = follow(field.rough, abs(value - field.last), span)
    field.last = value


@kernel
def _roughness(field: Record) -> float:
    return max(field.rough, ROUNDING * abs(field.level), SMALLEST)


@kernel
def refit(field: Record, tails: np.ndarray, memory: float, distance: float) -> None:
    """End a block: see `end_block`."""
    if tails[VALUE, HIGH].filling:
        rounding = ROUNDING * abs(field.level if field.seen else field.value)
        # Where a count of 1 is common, one of 2 is no surprise, though no tail would show it coming.
        varies = tails[VALUE, HIGH].peaks[COMMON] + tails[VALUE, LOW].peaks[COMMON] > 0
        grain = field.grain if varies and tails[VALUE, HIGH].kept > COMMON else 0.0
        for signal in range(FIELD_SIGNALS):
            tolerance = (rounding + grain, rounding + grain, rounding, rounding / _roughness(field))[signal]
            # A detector that fits the noise has errors far smaller than it could have foreseen.
            least_swing = LEAST_ERROR * field.noise if signal == ERROR else 0.0
            end_block(tails[signal], SIGNALS[signal], memory, distance, tolerance, least_swing)
        _set_limits(field, tails[VALUE], WIDTHS if tails[LEVEL, HIGH].blocks >= STEADY_BLOCKS else 1.0)


@kernel
def learn_usual(field: Record) -> None:
    """Learn from an event that is no part of an episode."""
    span = float(min(field.seen, USUAL))
    if span:
        field.error = follow(field.error, abs(field.last - _limited(field, field.expected)), span)
        field.noise = follow(field.noise, field.rough, span)


@kernel
def _set_limits(field: Record, sides: np.ndarray, widths: float) -> None:
    """Keep absurd values out of the means, which would never forget them, but let a new level in.

    A level is new, not absurd, once two blocks in a row have reached it.
    """
    width = max(sides[HIGH].bar + sides[LOW].bar, 0.0)
    for side in range(2):
        field.limits[side] = max(sides[side].bar + widths * width, min(sides[side].peak, field.peaks[side]))
        field.limits[side] = min(field.limits[side], LARGEST)
        field.peaks[side] = sides[side].peak
    field.last = _limited(field, field.last if field.seen else field.value)
    field.level = _limited(field, field.level)
    field.rough = min(field.rough, field.limits[HIGH] + field.limits[LOW])


@kernel
def _limited(field: Record, value: float) -> float:
    return min(max(value, -field.limits[LOW]), field.limits[HIGH])
