"""Accuracy on labelled tables: `TABULAR_DATA=folder python -m benchmarks tabular`.

The folder holds ADBench's `.npz` files, each with rows `X` and labels `y`, where 1 is an anomaly.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import karkcm
import numpy as np
from river import anomaly, preprocessing
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.harness import Result
from stream_ad import KCM
from stream_ad.batch import make_kcm_pipeline

SEEDS = range(3)
STREAMED_ROWS = 50_000  # of each table at most, for the peer is slow


def batch_aurocs(path: Path, seed: int) -> list[float]:
    """Ours and the peer's, trained on half of the normal rows, and tested on the rest and all anomalies."""
    with np.load(path) as table:
        rows, anomalous = table["X"].astype(float), table["y"] == 1
    train, normal = train_test_split(rows[~anomalous], test_size=0.5, random_state=seed)
    test = np.vstack([normal, rows[anomalous]])
    labels = np.arange(len(test)) >= len(normal)
    detectors = make_kcm_pipeline(random_state=seed), karkcm.make_kcm_pipeline(random_state=seed)
    return [roc_auc_score(labels, detector.fit(train).anomaly_score(test)) for detector in detectors]


def streamed_aurocs(path: Path, seed: int) -> list[float]:
    """KCM's and HalfSpaceTrees', on shuffled rows that are scored and then learned, anomalies included."""
    with np.load(path) as table:
        order = np.random.default_rng(seed).permutation(len(table["y"]))[:STREAMED_ROWS]
        rows, labels = table["X"][order].astype(float), table["y"][order]
    peer, peer_scores = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=seed), []
    for row in rows.tolist():
        x = dict(enumerate(row))
        peer_scores.append(peer.score_one(x))
        peer.learn_one(x)
    return [roc_auc_score(labels, scores) for scores in (KCM(seed=seed).update_many(rows), peer_scores)]


def compare(name: str, aurocs: Callable[[Path, int], list[float]], paths: list[Path], gain: float) -> Result:
    ours, peer = np.mean([aurocs(path, seed) for path in paths for seed in SEEDS], axis=0)
    return Result(f"{name}: mean AUROC of {len(paths)} sets", f"{ours:.4f}", f"{peer:.4f}", ours - peer, gain)


def measure() -> Iterator[Result]:
    folder = os.environ.get("TABULAR_DATA")
    paths = sorted(Path(folder).glob("*.npz")) if folder else []
    if not paths:
        raise SystemExit("set TABULAR_DATA to a folder of .npz files with arrays X and y")
    yield compare("Streamed `KCM` (HalfSpaceTrees)", streamed_aurocs, paths, 0.04)
    yield compare("`make_kcm_pipeline` (kar-kcm)", batch_aurocs, paths, 0.015)
