"""SAND on one field: the latest window against weighted k-Shape centroids.

A long window is averaged into cells, so that cost does not grow with the period.
"""

import math

import numpy as np

from stream_ad.detectors.clusters import CLUSTER, PIECE, RING, refit
from stream_ad.detectors.history import REACH, is_whole, total
from stream_ad.kernels.jit import Record, kernel
from stream_ad.kernels.random import stagger
from stream_ad.kernels.scaling import MOMENTS, track, z_score
from stream_ad.kernels.sliding import nearest_stretch, padded, standardise

DEFAULT_WINDOW = 64  # without a period
FIRST_FIT = PIECE + 1  # windows
SETTLING = 2  # windows that are scored before scores count
_SHORTEST_WINDOW = 32  # a shorter period is taken several times over
_CALIBRATION = 64  # windows that the moments remember
_LEAST_SPREAD = 0.005  # of distances, per cell: a refit moves even an exact shape's by about so much

VERDICT = np.dtype([("distance", "f8"), ("z", "f8")])
"""The distance is NaN when no new verdict is due."""


def shapes_dtype(resolution: int, most_clusters: int) -> np.dtype:
    """The state of one field, for windows of up to `resolution` cells."""
    return np.dtype(
        [
            ("window", "i8"),  # in events
            ("block", "i8"),  # events from one cell to the next
            ("m", "i8"),  # cells in a window
            ("length", "i8"),  # cells in a centroid
            ("taken", "i8"),  # the history's count that the cells cover
            ("count", "i8"),  # cells stored
            ("fit_at", "i8"),
            ("kept", "i8"),  # clusters
            ("z", "f8"),  # the latest verdict, which stands until the next
            ("scores", MOMENTS),
            ("cells", "f8", RING * resolution),
            ("clusters", CLUSTER, most_clusters),
            ("centroids", "f4", (most_clusters, 3, padded(PIECE * resolution))),
        ]
    )


@kernel
def automatic_window(history: Record) -> int:
    period = history.window or DEFAULT_WINDOW
    return period * ((_SHORTEST_WINDOW + period - 1) // period)


@kernel
def _cell_width(shapes: Record) -> int:
    """Cells overlap by half, so that a sharp peak looks alike wherever the cell's edge falls."""
    return 2 * shapes.block if shapes.block > 1 else 1


@kernel
def assess_shape(
    shapes: Record,
    history: Record,
    value: float,
    hop: int,
    window: np.ndarray,
    query: np.ndarray,
    verdict: Record,
) -> None:
    """Judge the window that ends with `value`, every `hop` cells. `window` and `query` are scratch memory."""
    verdict.distance, verdict.z = np.nan, shapes.z
    if not (shapes.kept and value == value and is_whole(history, shapes.window + shapes.block)):
        verdict.z = 0.0
    elif history.count + 1 == shapes.taken + shapes.block and (shapes.count + 1) % hop == 0:
        m, cells = shapes.m, shapes.cells
        start = (shapes.count - m + 1) % len(cells)
        for t in range(m - 1):
            window[t] = cells[start + t if start + t < len(cells) else start + t - len(cells)]
        window[m - 1] = value + total(history, np.int64(1), _cell_width(shapes) - 1)
        lively = standardise(window[:m], query[:m])
        verdict.distance = 0.0
        for c in range(shapes.kept):
            nearest = nearest_stretch(query[:m], lively, shapes.centroids[c], shapes.length)
            verdict.distance += shapes.clusters[c].weight * nearest
        settled = shapes.scores.count * hop >= SETTLING * m
        verdict.z = z_score(shapes.scores, verdict.distance, _LEAST_SPREAD * math.sqrt(m)) if settled else 0.0


@kernel
def learn_shape(shapes: Record, history: Record, window: int, k: int, hop: int, verdict: Record) -> None:
    """Catch up with the history, which now holds the value just judged. A new `window` starts afresh."""
    shapes.z = verdict.z
    if verdict.distance == verdict.distance:
        track(shapes.scores, verdict.distance, _CALIBRATION * shapes.m / hop)
    if window != shapes.window:
        resolution = len(shapes.cells) // RING
        shapes.window, shapes.block = window, (window + resolution - 1) // resolution
        shapes.m = (window + shapes.block // 2) // shapes.block
        shapes.length, shapes.fit_at = PIECE * shapes.m, FIRST_FIT * shapes.m
        shapes.count = shapes.kept = 0
        shapes.taken, shapes.scores.count, shapes.z = _cell_width(shapes) - shapes.block, 0.0, 0.0
    reach = min(len(shapes.cells) * shapes.block, REACH - 2 * shapes.block - 64)
    shapes.taken = max(shapes.taken, history.count - reach)
    while shapes.taken + shapes.block <= history.count:
        shapes.taken += shapes.block
        cell = total(history, history.count - shapes.taken + 1, _cell_width(shapes))
        shapes.cells[shapes.count % len(shapes.cells)] = cell
        shapes.count += 1
    if shapes.count >= shapes.fit_at:
        shapes.fit_at = shapes.count + stagger(min(shapes.count, RING * shapes.m) // 2, history.signature)
        refit(shapes, k)
