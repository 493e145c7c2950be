"""A stuck value in a lively field, which neither a single row nor a z-normalised window need show."""

import math

import numpy as np

from stream_ad.kernels.jit import Record, kernel

_LIVELY = 32  # changes, before a field's longest run says anything
_MEMORY = 4096  # events over which a long run is forgotten
_PATIENCE = 256  # events over which a run that goes on becomes normal
_PER_DOUBLING = 8.0  # score for each doubling of a run beyond what is usual

STILLNESS = np.dtype([("last", "f8"), ("run", "f8"), ("longest", "f8"), ("changes", "i8")])


@kernel
def stuck_score(stillness: Record, value: float) -> float:
    """A floor for the score, once a value has repeated for well over twice as long as any before."""
    usual = 2 * stillness.longest + 4
    if value != stillness.last or stillness.run <= usual or stillness.changes < _LIVELY:
        return -np.inf
    return _PER_DOUBLING * math.log2(stillness.run / usual)


@kernel
def note_value(stillness: Record, value: float) -> None:
    if value == stillness.last:
        stillness.run += 1
        stillness.longest += max(0.0, stillness.run - stillness.longest) / _PATIENCE
    elif value == value:
        ended = min(stillness.run, 2 * stillness.longest + 4)  # so that the same fault is found again
        stillness.longest = max(stillness.longest * (1 - 1 / _MEMORY), ended, 1.0)
        stillness.last, stillness.run, stillness.changes = value, 0.0, stillness.changes + 1
