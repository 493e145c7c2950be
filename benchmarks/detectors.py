"""The streaming detectors against river's HalfSpaceTrees, kar-kcm and dtaianomaly. Refits are included."""

from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import karkcm
import numpy as np
from dtaianomaly.anomaly_detection import KShapeAnomalyDetector
from river import anomaly, preprocessing
from tslearn.clustering import KShape

from benchmarks.harness import Result, best_times, speedup
from stream_ad import KCM, SAND, Fusion

EVENTS = 50_000
SINGLE_ROWS = 2000  # kar-kcm is too slow for more


def signal(width: int, events: int = EVENTS) -> np.ndarray:
    rng = np.random.default_rng(0)
    cycles = np.arange(events)[:, None] / rng.uniform(50, 300, width)
    return 100 + 10 * np.sin(2 * np.pi * cycles) + rng.normal(size=(events, width))


def half_space_trees() -> Any:
    return preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)


def river_loop(make: Callable[[], Any], values: np.ndarray) -> Callable[[], None]:
    events = [{f"field{j}": value for j, value in enumerate(row)} for row in values.tolist()]

    def loop() -> None:
        model = make()
        for x in events:
            model.score_one(x)
            model.learn_one(x)

    return loop


def one_field() -> Iterator[Result]:
    values = signal(1)
    loop, many, peer = best_times(
        river_loop(Fusion, values), lambda: Fusion().update_many(values), river_loop(half_space_trees, values)
    )
    yield speedup("`Fusion`, river loop, 1 field (HalfSpaceTrees)", loop, peer, 3, EVENTS)
    yield speedup("`Fusion.update_many`, 1 field (HalfSpaceTrees loop)", many, peer, 5, EVENTS)


def ten_fields() -> Iterator[Result]:
    values = signal(10)
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    fitted = karkcm.KCM().fit(standard[-2000:])
    fusion, kcm, peer, single_rows = best_times(
        *(river_loop(make, values) for make in (Fusion, KCM, half_space_trees)),
        lambda: [fitted.anomaly_score(row[None]) for row in standard[:SINGLE_ROWS]],
    )
    yield speedup("`Fusion`, river loop, 10 fields (HalfSpaceTrees)", fusion, peer, 2, EVENTS)
    yield speedup("`KCM`, river loop, 10 fields (HalfSpaceTrees)", kcm, peer, 4, EVENTS)
    single_rows *= EVENTS / SINGLE_ROWS
    yield speedup("`KCM`, river loop, 10 fields (kar-kcm on one row)", kcm, single_rows, 30, EVENTS)


def shapes(events: int = 20_000) -> Result:
    values = signal(1, events)[:, 0]

    def peer() -> None:
        # It reaches tslearn through sktime, which swaps the axes of time and channel, so no fit works.
        with patch("dtaianomaly.anomaly_detection._KShapeAnomalyDetector.TimeSeriesKShapes", KShape):
            KShapeAnomalyDetector(100, n_clusters=6, random_state=0).fit(values).decision_function(values)

    times = best_times(lambda: SAND(window=100, k=6).update_many(values), peer, repeats=2)
    return speedup("`SAND.update_many`, m = 100, k = 6 (dtaianomaly, fit and score)", *times, 10, events)


def measure() -> Iterator[Result]:
    yield from one_field()
    yield from ten_fields()
    yield shapes()
