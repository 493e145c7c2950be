"""KCM on one view of a field's recent past: its features against a reservoir of earlier ones."""

import math

import numpy as np

from stream_ad.kernels.jit import Record, kernel, vector_kernel
from stream_ad.kernels.kcm import gaussian_weights, least, squared_distances, weighted_residual
from stream_ad.kernels.random import uniform
from stream_ad.kernels.scaling import MOMENTS, track, z_score

ROWS = 256
MOST_FEATURES = 16
_HIDDEN = np.float32(1e30)

SPEC = np.dtype(
    [
        ("kind", "i8"),
        ("span", "i8"),
        ("features", "i8"),
        ("hop", "i8"),
        ("first", "i8"),
        ("weight", "f8"),
        ("fov", "f8"),
        ("causal", "f8"),
        ("pen", "f8"),
        ("horizon", "f8"),
        ("calib", "f8"),
        ("bw", "f8"),
        ("power", "f8"),
        ("decay", "f8"),
        ("excess", "f8"),
    ]
)
VIEW = np.dtype(
    [
        ("count", "i8"),
        ("seen", "i8"),
        ("scored", "i8"),
        ("typical", "f8"),
        ("z", "f8"),
        ("scores", MOMENTS),
        ("born", "i4", ROWS),
        ("doubt", "f4", ROWS),
    ]
)
VERDICT = np.dtype(
    [
        ("due", "i8"),
        ("row", "i8"),
        ("nearest", "f8"),
        ("distance", "f8"),
        ("z", "f8"),
        ("query", "f4", MOST_FEATURES),
    ]
)


@vector_kernel
def _handicap(view, now, span, distances):
    for i in range(view.count):
        distances[i] = (
            distances[i] + view.doubt[i] if np.uint32(now - view.born[i]) >= np.uint32(span) else _HIDDEN
        )


@vector_kernel
def _index_of(distances, count, value):
    found = np.int32(0)
    for i in range(count):
        found = max(found, np.int32(i) if distances[i] == value else np.int32(0))
    return found


@kernel
def assess_view(view, spec, reference, now, unit, work, verdict):
    query = verdict.query[: spec.features]
    distances, weights, residual = work[0], work[1], work[2]
    verdict.row, verdict.z = -1, 0.0
    squared_distances(reference, view.count, query, distances)
    _handicap(view, np.int32(now), np.int32(spec.span), distances)
    nearest = least(distances, view.count)
    if nearest >= _HIDDEN:
        return
    row = verdict.row = _index_of(distances, view.count, nearest)
    size = 0.0
    for j in range(spec.features):
        size += np.float64(query[j]) ** 2
    if nearest <= 1e-9 * size + 1e-30:
        verdict.nearest = verdict.distance = 0.0
    else:
        verdict.nearest = math.sqrt(nearest)
        total = gaussian_weights(distances, view.count, nearest, spec.bw * view.typical, weights)
        squared = weighted_residual(reference, view.count, query, weights, total, residual) + view.doubt[row]
        verdict.distance = math.sqrt(squared) * unit
    if view.scored * spec.hop >= max(2 * spec.span, 64):
        verdict.z = z_score(view.scores, verdict.distance)


@kernel
def learn_view(view, spec, reference, now, stream, verdict):
    view.z = verdict.z
    view.seen += 1
    ratio, doubt = 1.0, 0.0
    if verdict.row >= 0 and view.seen * spec.hop > 2 * spec.span:
        view.scored += 1
        track(view.scores, verdict.distance, max(spec.calib / spec.hop, 256))
        ratio = min(verdict.nearest / view.typical, 3.0) if view.typical else 3.0 * (verdict.nearest > 0)
        doubt = (
            spec.pen * max(0.0, verdict.nearest**2 - (spec.excess * view.typical) ** 2)
            if view.scored > 32
            else 0.0
        )
        step = ratio * view.typical if view.typical and view.scored > 8 else verdict.nearest
        view.typical += (step - view.typical) / min(view.scored, 256)
        if view.typical < 1e-20:
            view.typical = 0
        view.doubt[verdict.row] = (
            view.doubt[verdict.row] * spec.decay if view.doubt[verdict.row] > 1e-20 else 0.0
        )
    chance = ROWS / min(view.seen, spec.horizon) * ratio**spec.power if view.count == ROWS else ratio > 0
    if uniform(now, 2 * stream) < chance:
        row = view.count if view.count < ROWS else int(uniform(now, 2 * stream + 1) * ROWS)
        view.count = max(view.count, row + 1)
        view.born[row], view.doubt[row] = np.int32(now), doubt
        for j in range(spec.features):
            reference[j, row] = verdict.query[j]
