"""Putting values and scores on a common scale, whatever their units and however absurd."""

import math

import numpy as np

from stream_ad.kernels.jit import Record, kernel

MOMENTS = np.dtype([("count", "f8"), ("centre", "f8"), ("variance", "f8")])
"""Running moments that an outlier moves only a little."""

_CLIP = 3.0  # deviations by which one value may pull the moments
_FROM_CONSTANT = 32.0  # what a departure from a constant counts as, in deviations
_LARGEST = 1e130  # squares of anything softened beyond this stay finite


@kernel
def soften(z: float, knee: float) -> float:
    """`z` up to `knee`, and logarithmic beyond: order is kept, and nothing overflows."""
    size = abs(z)
    if size <= knee:
        return z
    # LLVM would work out a plain `log` before the test, on every call.
    return math.copysign(knee * (1 + math.log1p(min(size, 1e308) / knee - 1)), z)


@kernel
def tame(value: float) -> float:
    """The value at a size that is safe to square; NaN unless it is finite."""
    return soften(value, _LARGEST) if math.isfinite(value) else np.nan


@kernel
def deviations(offset: float, scale: float) -> float:
    """`offset / scale`, also for a scale of 0: then any offset is large, and a larger one more so."""
    if scale > 0:
        return offset / scale
    return math.copysign(_FROM_CONSTANT + math.log(min(abs(offset), 1e308)) / 32, offset) if offset else 0.0


@kernel
def z_score(moments: Record, value: float, least_spread: float) -> float:
    """Deviations above the mean. `least_spread` keeps differences that are too small to matter small."""
    return deviations(value - moments.centre, math.sqrt(moments.variance + least_spread * least_spread))


@kernel
def track(moments: Record, value: float, horizon: float) -> None:
    """Move the moments towards `value`; they remember about `horizon` values."""
    moments.count = min(moments.count + 1, horizon)
    rate = 1 / moments.count
    offset = value - moments.centre
    limit = _CLIP * math.sqrt(moments.variance) if moments.count > 8 and moments.variance else np.inf
    offset = max(-limit, min(offset, limit))
    moments.centre += rate * offset
    moments.variance = (1 - rate) * (moments.variance + rate * offset * offset)
