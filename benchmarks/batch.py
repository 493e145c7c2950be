"""k-Shape against tslearn, and `batch.KCM` against kar-kcm."""

from collections.abc import Iterator
from functools import partial

import karkcm
import numpy as np
from tslearn.clustering import KShape

from benchmarks.harness import Result, best_times, speedup
from stream_ad.batch import KCM
from stream_ad.batch.shapes import cluster

QUERIES = 10_000


def kshape(count: int = 500, length: int = 400, clusters: int = 6) -> Result:
    """Both start from the same pieces, with the same limits."""
    rng = np.random.default_rng(0)
    periods = rng.choice(np.geomspace(15, 130, clusters), (count, 1))
    pieces = np.sin(2 * np.pi * (np.arange(length) / periods + rng.random((count, 1))))
    pieces += 0.5 * rng.normal(size=pieces.shape)
    start = pieces[:clusters]
    peer = KShape(clusters, max_iter=100, tol=1e-6, init=start[..., None])
    times = best_times(partial(cluster, pieces, [start], peer.max_iter, peer.tol), partial(peer.fit, pieces))
    return speedup(f"k-Shape, {count} x {length}, k = {clusters} (tslearn)", *times, 25)


def kcm(width: int, fit_target: float, score_target: float, count: int = 2000) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    train, test = rng.normal(size=(count, width)), rng.normal(size=(QUERIES, width))
    detectors, work = (KCM(), karkcm.KCM()), f"`batch.KCM`, {count:,} x {width}"
    times = best_times(*(partial(detector.fit, train) for detector in detectors))
    yield speedup(f"{work}: fit (kar-kcm)", *times, fit_target)
    times = best_times(*(partial(detector.anomaly_score, test) for detector in detectors))
    yield speedup(f"{work}: score (kar-kcm)", *times, score_target, QUERIES)


def measure() -> Iterator[Result]:
    yield kshape()
    yield from kcm(10, fit_target=4, score_target=8)
    yield from kcm(100, fit_target=2, score_target=2)
