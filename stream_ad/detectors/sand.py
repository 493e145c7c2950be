"""SAND on a stream: each field's latest window against the shapes that the field usually takes."""

import math
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from stream_ad.detectors.base import KNEE, Detector, is_missing, status_of, whole_number
from stream_ad.detectors.clusters import PIECE, RING
from stream_ad.detectors.forecast import FORECAST, correct, expect
from stream_ad.detectors.history import CELLS, HISTORY, accepts, remember, skip
from stream_ad.detectors.protocol import ASSESS, LEARN, MAX_SPAN, OK, Scored
from stream_ad.detectors.shapes import (
    DEFAULT_WINDOW,
    FIRST_FIT,
    SETTLING,
    VERDICT,
    assess_shape,
    automatic_window,
    learn_shape,
    shapes_dtype,
)
from stream_ad.detectors.stillness import STILLNESS, note_value, stuck_score
from stream_ad.errors import SettingsError
from stream_ad.kernels.jit import kernel
from stream_ad.kernels.scaling import soften, tame
from stream_ad.kernels.sliding import index_stretches, standardise
from stream_ad.state import Layout, State

_RESOLUTION = 128  # cells in a window: up to here, one for each event
_MOST_CLUSTERS = 8
_LONGEST_WINDOW = 10_080  # a week of minutes; the history must hold the first fit's five windows
_FIELD = np.dtype(
    [
        ("history", HISTORY),
        ("forecast", FORECAST),
        ("stillness", STILLNESS),
        ("shapes", shapes_dtype(_RESOLUTION, _MOST_CLUSTERS)),
    ]
)


class SAND(Detector):
    """Streaming subsequence anomaly detection: how far the latest window lies from the usual shapes.

    The shapes are k-Shape centroids, refitted over a sliding window. They ignore level and scale, and
    what is rare stays strange however often it recurs. Each field has a model of its own, and the
    score is the highest field's, in deviations above its usual distance.

    Parameters
    ----------
    window
        Events in a window. By default it follows the field's period.
    k
        Clusters sought at each refit.

    Examples
    --------
    >>> import numpy as np
    >>> from stream_ad import SAND
    >>> values = np.sin(np.arange(3000) * 2 * np.pi / 50) + np.random.default_rng(0).normal(0, 0.05, 3000)
    >>> values[2500:2525] *= -1
    >>> 2500 <= int(SAND().update_many(values).argmax()) < 2575
    True

    """

    def __init__(self, window: int | None = None, k: int = 6) -> None:
        self.window = None if window is None else whole_number("window", window, 4, _LONGEST_WINDOW)
        self.k = whole_number("k", k, 1, _MOST_CLUSTERS)
        super().__init__()

    @property
    def warm_up(self) -> int:
        return (FIRST_FIT + SETTLING) * (self.window or DEFAULT_WINDOW)

    @classmethod
    def from_centroids(
        cls,
        centroids: np.ndarray,
        weights: np.ndarray,
        window: int,
        history: np.ndarray,
        field: Hashable | None = None,
    ) -> Self:
        """A detector that goes on from the end of `history`, with (k, length) centroids fitted to it."""
        if centroids.shape[1] < window:
            raise SettingsError(f"centroids of length {centroids.shape[1]} hold no window of {window}")
        heaviest = np.argsort(-np.asarray(weights))[:_MOST_CLUSTERS]
        detector = cls(window, len(heaviest))
        detector._add_fields([0 if field is None else field])
        detector.update_many(history[:1])
        shapes = detector._state["fields"][0, 0]["shapes"]
        block, m = int(shapes["block"]), int(shapes["m"])
        shapes["length"] = length = max(m, min(centroids.shape[1] // block, PIECE * _RESOLUTION, RING * m))
        shapes["kept"], shapes["fit_at"] = len(heaviest), max(len(history) // block + RING * m // 2, length)
        for c, centroid in enumerate(centroids[heaviest]):
            cells = np.resize(centroid, (length, block)).mean(axis=1, dtype=np.float64)
            standardise(cells, shapes["centroids"][c, 0, :length])
            index_stretches(shapes["centroids"][c], length, m)
        share = weights[heaviest] / weights[heaviest].sum()
        clusters = shapes["clusters"][: len(heaviest)]
        clusters["weight"], clusters["size"] = share, RING * np.sqrt(share)
        detector.update_many(history[1:])  # which calibrates the score
        detector._state["seen"][0] += detector.warm_up
        return detector

    def layout(self, width: int) -> Layout:
        return {"seen": np.dtype(np.int64), "fields": np.dtype((_FIELD, (width,)))}

    def _loop(self, state: State, width: int) -> tuple[Any, tuple[Any, ...]]:
        scratch = np.zeros(width, VERDICT), np.empty(CELLS), np.empty(_RESOLUTION, np.float32)
        return _advance, (state["seen"], state["fields"], *scratch, self.window or 0, self.k, self.warm_up)


@kernel
def _advance(
    seen: np.ndarray,
    all_fields: np.ndarray,
    verdicts: np.ndarray,
    work: np.ndarray,
    query: np.ndarray,
    window: int,
    k: int,
    warm_up: int,
    runs: np.ndarray,
    values: np.ndarray,
    gaps: np.ndarray,
    out: Scored,
    mode: int,
) -> None:
    hop = np.int64(1)
    for run in range(len(runs)):
        slot = runs[run, 0]
        fields = all_fields[slot]
        for t in range(runs[run, 1], runs[run, 2]):
            if mode & ASSESS:
                highest, out.spans[t, 0] = -np.inf, 1
                for j, field in enumerate(fields):
                    skip(field.history, gaps[t])
                    value = tame(values[t, j])
                    assess_shape(field.shapes, field.history, value, hop, work, query, verdicts[j])
                    z = soften(max(verdicts[j].z, stuck_score(field.stillness, value)), KNEE)
                    out.expected[t, j], out.blame[t, j] = expect(field.forecast, field.history), max(z, 0.0)
                    if z > highest and math.isfinite(value):
                        highest, out.spans[t, 0] = z, max(1, min(field.shapes.window, MAX_SPAN))
                out.status[t] = status_of(values[t], seen[slot], warm_up)
                out.score[t] = out.evidence[t, 0] = highest if out.status[t] == OK else 0.0
            if mode & LEARN:
                seen[slot] += not is_missing(values[t])
                for j, field in enumerate(fields):
                    value = tame(values[t, j])
                    if accepts(field.history, value):
                        correct(field.forecast, field.history, value)
                        note_value(field.stillness, value)
                    else:
                        verdicts[j].distance = np.nan
                    remember(field.history, value, work)
                    length = window or min(automatic_window(field.history), _LONGEST_WINDOW)
                    learn_shape(field.shapes, field.history, length, k, hop, verdicts[j])
