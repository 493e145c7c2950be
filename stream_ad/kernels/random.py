"""Random numbers as a pure function of a counter, so that the event count is all the state they need."""

import numpy as np

from stream_ad.kernels.jit import kernel


@kernel
def uniform(counter: int, stream: int) -> float:
    """A number in [0, 1), by SplitMix64's mixing function."""
    z = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(stream) * np.uint64(0xD1B54A32D192ED03)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@kernel
def stagger(interval: int, signature: int) -> int:
    """About `interval`, varied by series, so that thousands of keys are not due for a refit at once."""
    return int(interval * (0.75 + 0.5 * uniform(signature, interval)))
