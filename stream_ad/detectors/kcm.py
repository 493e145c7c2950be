"""KCM on a stream: each event against a bounded reservoir of earlier ones."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from stream_ad.detectors import reservoir
from stream_ad.detectors.base import KNEE, Detector, status_of, whole_number
from stream_ad.detectors.protocol import ASSESS, LEARN, MISSING, OK, Scored
from stream_ad.detectors.reservoir import FIRST_FIT, WARM_UP, Reservoir, assess_row, expected_value, learn_row
from stream_ad.detectors.stillness import STILLNESS, note_value, stuck_score
from stream_ad.kernels.jit import kernel
from stream_ad.kernels.scaling import soften
from stream_ad.state import Layout, State


class KCM(Detector):
    """Kernel Contraction Matching: how far an event lies from the mean of similar, earlier events.

    It judges each event by itself, so it suits rows whose order says little, and fields that move
    together. The score is in deviations above the usual distance.

    Parameters
    ----------
    size
        Events kept in the reservoir.
    horizon
        Events after which a kept one has most likely been replaced. Lower follows drift faster.
    seed
        Decides which events are kept.

    Examples
    --------
    >>> from stream_ad import KCM
    >>> model = KCM()
    >>> for i in range(500):
    ...     model.learn_one({"load": i % 50, "latency": 100 + 2 * (i % 50)})
    >>> model.score_one({"load": 40, "latency": 180}) < 3 < model.score_one({"load": 5, "latency": 180})
    True

    """

    warm_up = WARM_UP

    def __init__(self, size: int = 512, horizon: int = 4096, seed: int = 0) -> None:
        self.size = whole_number("size", size, FIRST_FIT, 100_000)
        self.horizon = whole_number("horizon", horizon, 1, 10**12)
        self.seed = whole_number("seed", seed, 0, 2**32)
        super().__init__()

    @classmethod
    def from_reference(
        cls,
        rows: np.ndarray,
        centre: np.ndarray,
        scale: np.ndarray,
        bandwidth: float,
        fields: Sequence[Hashable] | None = None,
    ) -> Self:
        """A detector that scores from its first event, against (n, d) `rows` fitted elsewhere.

        `bandwidth` is for `(rows - centre) / scale`. All three hold until the first refit.
        """
        count, width = rows.shape
        detector = cls(size=max(count, FIRST_FIT), horizon=8 * max(count, 512))
        detector._add_fields(range(width) if fields is None else fields)
        reservoir.adopt(
            Reservoir(*(detector._state[name][0] for name in reservoir.layout(width, count))),
            rows,
            centre,
            scale,
            bandwidth,
        )
        return detector

    def layout(self, width: int) -> Layout:
        return {**reservoir.layout(width, self.size), "stillness": np.dtype((STILLNESS, (width,)))}

    def _loop(self, state: State, width: int) -> tuple[Any, tuple[Any, ...]]:
        *arrays, stillness = (state[name] for name in self.layout(width))
        return _advance, (
            tuple(arrays),
            stillness,
            *reservoir.scratch(width, self.size),
            self.horizon,
            self.seed,
        )


@kernel
def _advance(
    state: tuple[np.ndarray, ...],
    stillness: np.ndarray,
    work: np.ndarray,
    spare: np.ndarray,
    horizon: int,
    seed: int,
    runs: np.ndarray,
    values: np.ndarray,
    gaps: np.ndarray,
    out: Scored,
    mode: int,
) -> None:
    for run in range(len(runs)):
        slot = runs[run, 0]
        model = Reservoir(state[0][slot], state[1][slot], state[2][slot], state[3][slot])
        for t in range(runs[run, 1], runs[run, 2]):
            if mode & ASSESS:
                z = spare[0] = assess_row(model, values[t], work)
                for j in range(values.shape[1]):
                    stuck = stuck_score(stillness[slot, j], values[t, j])
                    z, out.blame[t, j] = max(z, stuck), max(abs(work[3, j]), stuck)
                    out.expected[t, j] = expected_value(model.columns[j], work[2, j], work[3, j])
                out.status[t], out.spans[t, 0] = status_of(values[t], model.head.age, np.int64(WARM_UP)), 1
                out.score[t] = out.evidence[t, 0] = soften(z, KNEE) if out.status[t] == OK else 0.0
            if mode & LEARN and out.status[t] != MISSING:
                learn_row(model, values[t], spare[0], horizon, seed, work, spare)
                for j in range(values.shape[1]):
                    note_value(stillness[slot, j], values[t, j])
