"""SAND's model of one field: weighted k-Shape centroids, refitted over a sliding window.

A long window is averaged into at most `resolution` cells, so that cost does not grow with the period.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_ad.detectors.history import REACH, is_whole, recall
from stream_ad.kernels.jit import Record, allocating_kernel, kernel
from stream_ad.kernels.kshape import kshape, nearest_shapes, z_normalise
from stream_ad.kernels.scaling import MOMENTS, track, z_score
from stream_ad.kernels.sliding import nearest_stretch, standardise, stretch_scales
from stream_ad.state import Layout

PIECE = 4  # windows in a piece, and so in a centroid
_PIECES = 32  # clustered at each refit
_RING = PIECE + (_PIECES - 1) * 3 // 2  # windows kept: pieces start one and a half apart
FIRST_FIT = PIECE + 1  # windows
CALIBRATION = 2  # windows scored before scores count
_ITERATIONS = 4
_DEFAULT_WINDOW = 64  # without a period
_SHORTEST_WINDOW = 32  # a shorter period is taken several times over
_HORIZON = 64  # windows over which scores are calibrated

_HEAD = np.dtype(
    [
        ("window", "i8"),  # in events
        ("block", "i8"),  # events in a cell
        ("m", "i8"),  # cells in a window
        ("taken", "i8"),  # the history's count that the cells cover
        ("count", "i8"),  # cells stored
        ("fit_at", "i8"),
        ("clusters", "i8"),
        ("scores", MOMENTS),
        ("z", "f8"),  # the latest verdict, which stands until the next
    ]
)
_CLUSTER = np.dtype([("size", "f8"), ("radius", "f8"), ("age", "f8"), ("weight", "f8")])
VERDICT = np.dtype([("distance", "f8"), ("z", "f8")])


class Shapes(NamedTuple):
    """Indexed by slot and field, then as commented."""

    head: np.ndarray
    cells: np.ndarray  # ring
    clusters: np.ndarray  # cluster
    centroids: np.ndarray  # cluster, cell
    scales: np.ndarray  # cluster, stretch


class Plan(NamedTuple):
    window: int  # 0 follows the period
    resolution: int
    k: int
    hop: int  # cells between verdicts


def layout(width: int, plan: Plan) -> Layout:
    room = 3 * plan.k  # 2k are kept, and a refit brings k more
    return {
        "shapes.head": np.dtype((_HEAD, (width,))),
        "shapes.cells": np.dtype((np.float64, (width, _RING * plan.resolution))),
        "shapes.clusters": np.dtype((_CLUSTER, (width, room))),
        "shapes.centroids": np.dtype((np.float32, (width, room, PIECE * plan.resolution))),
        "shapes.scales": np.dtype((np.float32, (width, room, PIECE * plan.resolution))),
    }


@kernel
def assess_shape(shapes, slot, j, plan, history, value, window, work, verdict):
    head = shapes.head[slot, j]
    verdict.distance, verdict.z = np.nan, head.z
    if history.count + 1 != head.taken + head.block or (head.count + 1) % plan.hop or not head.clusters:
        return
    if not is_whole(history, head.m * head.block):
        verdict.z = 0.0
        return
    m, cells = head.m, shapes.cells[slot, j]
    start = (head.count - m + 1) % len(cells)
    for t in range(m - 1):
        window[t] = cells[start + t if start + t < len(cells) else start + t - len(cells)]
    total = value
    for age in range(1, head.block):
        total += recall(history, age)
    window[m - 1] = total / head.block
    query = work[0, :m]
    standardise(window[:m], query)
    distance = 0.0
    for c in range(head.clusters):
        nearest, _ = nearest_stretch(
            query, shapes.centroids[slot, j, c, : PIECE * m], shapes.scales[slot, j, c], work[1]
        )
        distance += shapes.clusters[slot, j, c].weight * nearest
    verdict.distance = distance if distance > 1e-3 else 0.0
    verdict.z = (
        z_score(head.scores, verdict.distance) if head.scores.count * plan.hop >= CALIBRATION * m else 0.0
    )


@kernel
def learn_shape(shapes, slot, j, plan, history, verdict):
    head, cells = shapes.head[slot, j], shapes.cells[slot, j]
    head.z = verdict.z
    if verdict.distance == verdict.distance:
        track(head.scores, verdict.distance, _HORIZON * head.m / plan.hop)
    period = history.window or _DEFAULT_WINDOW
    window = plan.window or period * ((_SHORTEST_WINDOW + period - 1) // period)
    if window != head.window:
        head.window, head.block = window, (window + plan.resolution - 1) // plan.resolution
        head.m = (window + head.block // 2) // head.block
        head.count = head.clusters = head.scores.count = head.z = head.taken = 0
        head.fit_at = FIRST_FIT * head.m
    head.taken = max(head.taken, history.count - min(len(cells) * head.block, REACH - 64))
    while head.taken + head.block <= history.count:
        total = 0.0
        for age in range(history.count - head.taken - head.block + 1, history.count - head.taken + 1):
            total += recall(history, age)
        cells[head.count % len(cells)] = total / head.block
        head.taken += head.block
        head.count += 1
    if head.count >= head.fit_at:
        head.fit_at = head.count + min(head.count // 2, _RING * head.m // 2)
        _refit(
            head, cells, shapes.clusters[slot, j], shapes.centroids[slot, j], shapes.scales[slot, j], plan.k
        )


@allocating_kernel
def _refit(head, cells, clusters, centroids, scales, k):
    length = PIECE * head.m
    available = min(head.count, _RING * head.m)
    count = min(_PIECES, 1 + (available - length) // max(1, head.m // 2))
    pieces, window = np.empty((count, length), np.float32), np.empty(length)
    for i in range(count):
        start = head.count - length - i * (available - length) // max(1, count - 1)
        for t in range(length):
            window[t] = cells[(start + t) % len(cells)]
        standardise(window, pieces[i])
    k = min(k, (count + 3) // 4)
    fresh, old = np.empty((k, length), np.float32), np.empty((len(clusters), length), np.float32)
    for c in range(k):
        for t in range(length):
            fresh[c, t] = pieces[c * count // k, t]
    for c in range(head.clusters):
        clusters[c].age += 1
        clusters[c].size *= 0.8
        for t in range(length):
            old[c, t] = centroids[c, t]
    labels, distances, shifts = (
        np.empty(_PIECES, np.int32),
        np.empty(_PIECES, np.float32),
        np.empty(_PIECES, np.int32),
    )
    k = kshape(pieces, fresh, labels, distances, shifts, np.int64(_ITERATIONS), 1e-4)
    twins, apart, lags = np.empty(k, np.int32), np.empty(k, np.float32), np.empty(k, np.int32)
    known = head.clusters
    if known:
        nearest_shapes(fresh[:k], old[:known], twins, apart, lags)
    for c in range(k):
        size = radius = 0.0
        for i in range(count):
            if labels[i] == c:
                size += 1
                radius += distances[i]
        if known and apart[c] <= clusters[twins[c]].radius + 1e-4:
            cluster = clusters[twins[c]]
            share = size / (size + cluster.size)
            for t in range(max(0, -lags[c]), min(length, length - lags[c])):
                old[twins[c], t] += share * (fresh[c, t + lags[c]] - old[twins[c], t])
            z_normalise(old[twins[c]])
            cluster.radius += share * (radius / size - cluster.radius)
            cluster.size += size
        else:
            cluster = clusters[head.clusters]
            cluster.size, cluster.radius, cluster.weight = size, radius / size, 0.0
            for t in range(length):
                old[head.clusters, t] = fresh[c, t]
            head.clusters += 1
        cluster.age = 0
    total = 0.0
    for c in range(head.clusters):
        clusters[c].weight = clusters[c].size ** 2 / (1 + clusters[c].age)
    while head.clusters > len(clusters) // 3:
        lightest = 0
        for c in range(head.clusters):
            if clusters[c].weight < clusters[lightest].weight:
                lightest = c
        head.clusters -= 1
        clusters[lightest] = clusters[head.clusters]
        for t in range(length):
            old[lightest, t] = old[head.clusters, t]
    for c in range(head.clusters):
        total += clusters[c].weight
    for c in range(head.clusters):
        clusters[c].weight /= total
        for t in range(length):
            centroids[c, t] = old[c, t]
        stretch_scales(old[c], head.m, scales[c])
