"""KCM on one view of a field's recent past: a window's features against a reservoir of earlier ones.

Three rules decide what the reservoir knows:

- A window stays hidden until it no longer overlaps the query, so that nothing explains itself.
- A strange window is admitted with a *doubt*, which adds to its distance and halves each time it is
  matched. So an anomaly is found again, while a pattern that keeps coming becomes normal.
- When most recent windows were strange, the series has changed: all are admitted, without doubt.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_ad.kernels.jit import Record, kernel, vector_kernel
from stream_ad.kernels.kcm import gaussian_weights, least, squared_distances, weighted_residual
from stream_ad.kernels.random import uniform
from stream_ad.kernels.scaling import MOMENTS, track, z_score

ROWS = 256
HOPS = 16  # verdicts in the length of a window
_MOST_FEATURES = 16
_BANDWIDTH = 0.7  # typical distances to the nearest row
_HORIZON = 4096  # verdicts after which a row has most likely been replaced
_CALIBRATION = 2048  # events that the moments remember
_SETTLING = 64  # events, and at least two windows, that are scored before scores count
_MOST_NOVEL = 4.0  # typical distances beyond which a window has no further pull
_DOUBTED = 2.0  # typical distances beyond which a window is admitted with doubt
_STRANGE, _MOSTLY, _LASTING = 3.0, 0.6, 256  # if most scores of so many events are strange, it is a change
_ROUNDING = 1e-9  # a squared distance, relative to the query's, that float32 cannot tell from 0
_HIDDEN = np.float32(1e30)


class View(NamedTuple):
    kind: int
    span: int
    """Events in a window, or 0 for one period."""
    features: int
    settled: float
    """Weight in the settled score."""
    causal: float
    """Weight in the causal score."""
    rare: bool = True
    """Whether novel windows are likelier to be kept. If not, what is seldom seen stays strange."""
    fade: float = 1.0
    """Weight of the oldest feature against the newest. Lower makes the score rise and fall sooner."""


_SPEC = np.dtype(
    [
        *zip(View._fields, ("i8", "i8", "i8", "f8", "f8", "i8", "f8"), strict=True),
        ("emphasis", "f4", _MOST_FEATURES),
        ("first", "i8"),  # its rows in the field's reservoir: the features, then the doubts
    ]
)
VIEW = np.dtype(
    [
        ("count", "i8"),  # rows in use
        ("age", "i8"),  # events that its verdicts have covered
        ("seen", "i8"),
        ("scored", "i8"),
        ("typical", "f8"),  # distance to the nearest row
        ("strange_share", "f8"),
        ("z", "f8"),  # the latest verdict, which stands until the next
        ("scores", MOMENTS),
        ("hidden", "i4", HOPS),  # row + 1 that each of the last verdicts admitted
        ("hidden_doubt", "f4", HOPS),
    ]
)
VERDICT = np.dtype(
    [
        ("hop", "i8"),  # events since the verdict before, or 0 if none is due
        ("row", "i8"),  # the nearest, or -1
        ("nearest", "f8"),
        ("distance", "f8"),
        ("z", "f8"),
        ("query", "f4", _MOST_FEATURES),
    ]
)


def specs_of(views: Sequence[View]) -> np.ndarray:
    """The views as compiled code reads them."""
    specs, first = np.zeros(len(views), _SPEC), 0
    for v, view in enumerate(views):
        age = np.maximum(view.features - 1 - np.arange(_MOST_FEATURES), 0) / view.features
        specs[v] = (*view, view.fade**age, first)
        first += view.features + 1
    return specs


@vector_kernel
def _nearest(distances: np.ndarray, doubts: np.ndarray, count: int) -> np.int32:
    """Add the doubts to the distances, and return the row with the least."""
    for i in range(count):
        distances[i] += doubts[i]
    lowest, row = least(distances, count), np.int32(0)
    for i in range(count):
        row = max(row, np.int32(i) if distances[i] == lowest else np.int32(0))
    return row


@kernel
def assess_view(
    view: Record, rows: np.ndarray, span: int, unit: float, work: np.ndarray, verdict: Record
) -> None:
    """Judge `verdict.query`. `work` is (3, ROWS) float32."""
    reference, doubts, query = rows[:-1], rows[-1], verdict.query[: len(rows) - 1]
    distances, weights, residual = work[0], work[1], work[2]
    verdict.row, verdict.nearest, verdict.distance, verdict.z = -1, 0.0, 0.0, 0.0
    squared_distances(reference, view.count, query, distances)
    row = _nearest(distances, doubts, view.count)
    if not view.count or distances[row] >= _HIDDEN:
        return
    verdict.row, size = row, np.float32(1e-20)
    for j in range(len(query)):
        size += query[j] * query[j]
    if distances[row] > _ROUNDING * size:
        verdict.nearest = math.sqrt(distances[row])
        total = gaussian_weights(distances, view.count, distances[row], _BANDWIDTH * view.typical, weights)
        squared = weighted_residual(reference, view.count, query, weights, total, residual)
        distance = math.sqrt(squared + doubts[row])
        verdict.distance = unit * distance * math.sqrt(distance)  # undoes part of the features' roots
    if view.age >= 2 * span + max(2 * span, _SETTLING):
        verdict.z = z_score(view.scores, verdict.distance, 0.0)


@kernel
def learn_view(view: Record, spec: Record, rows: np.ndarray, span: int, verdict: Record) -> None:
    """Learn the window that `assess_view` has just judged."""
    doubts, hops = rows[-1], min(span, HOPS)
    hop = verdict.hop
    view.seen, view.age = view.seen + 1, view.age + hop
    novelty, doubt = 1.0, 0.0
    if verdict.row >= 0 and view.age > 2 * span:
        view.scored += 1
        track(view.scores, verdict.distance, max(_CALIBRATION / hop, ROWS))
        novelty = min(verdict.nearest / view.typical, _MOST_NOVEL) if verdict.nearest else 0.0
        if spec.span and view.scored > 2 * HOPS:  # a day that has been seen once is no news
            doubt = max(0.0, verdict.nearest**2 - (_DOUBTED * view.typical) ** 2) / 2
        pull = novelty * view.typical if view.typical and view.scored > 8 else verdict.nearest
        view.typical += (pull - view.typical) / min(view.scored, ROWS)
        view.typical *= view.typical > 1e-20
        doubts[verdict.row] *= 0.5 * (doubts[verdict.row] > 1e-20)
    view.strange_share += ((verdict.z > _STRANGE) + 1e-9 - view.strange_share) * min(hop / _LASTING, 1 / 24)

    if view.strange_share > _MOSTLY:
        chance, doubt, view.scores.count = 1.0, 0.0, min(view.scores.count, 2 * HOPS)
    elif view.count < ROWS:
        chance = 1.0 if novelty else 0.0
    else:
        chance = ROWS / min(view.seen, _HORIZON) * (novelty * novelty if spec.rare else 1.0)
    turn = view.seen % hops
    if uniform(view.seen, 2 * spec.first) < chance:
        row = view.count if view.count < ROWS else int(uniform(view.seen, 2 * spec.first + 1) * ROWS)
        if row == view.count or doubts[row] < _HIDDEN:
            view.count, view.hidden[turn], view.hidden_doubt[turn] = max(view.count, row + 1), row + 1, doubt
            doubts[row] = _HIDDEN
            for j in range(spec.features):
                rows[j, row] = verdict.query[j]
    turn = (view.seen + 1) % hops
    if view.hidden[turn]:
        doubts[view.hidden[turn] - 1], view.hidden[turn] = view.hidden_doubt[turn], 0


@kernel
def forget_view(view: Record) -> None:
    view.count = view.age = view.seen = view.scored = 0
    view.typical = view.strange_share = view.z = view.scores.count = 0.0
    for turn in range(HOPS):
        view.hidden[turn] = 0
