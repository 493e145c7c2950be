"""Batch accuracy on labelled tables: `TABULAR_DATA=folder python -m benchmarks tabular`.

The folder holds ADBench's `.npz` files, each with rows `X` and labels `y`, where 1 is an anomaly.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import karkcm
import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.harness import Result
from stream_ad.batch import make_kcm_pipeline

SEEDS = range(3)
TARGET_GAIN = 0.015


def aurocs(path: Path, seed: int) -> list[float]:
    """Ours and the peer's, trained on half of the normal rows, and tested on the rest and all anomalies."""
    with np.load(path) as table:
        rows, anomalous = table["X"].astype(float), table["y"] == 1
    train, normal = train_test_split(rows[~anomalous], test_size=0.5, random_state=seed)
    test = np.vstack([normal, rows[anomalous]])
    labels = np.arange(len(test)) >= len(normal)
    detectors = make_kcm_pipeline(random_state=seed), karkcm.make_kcm_pipeline(random_state=seed)
    return [roc_auc_score(labels, detector.fit(train).anomaly_score(test)) for detector in detectors]


def measure() -> Iterator[Result]:
    folder = os.environ.get("TABULAR_DATA")
    paths = sorted(Path(folder).glob("*.npz")) if folder else []
    if not paths:
        raise SystemExit("set TABULAR_DATA to a folder of .npz files with arrays X and y")
    means = []
    for path in paths:
        ours, peer = np.mean([aurocs(path, seed) for seed in SEEDS], axis=0)
        means.append((ours, peer))
        yield Result(path.stem, f"{ours:.3f}", f"{peer:.3f}", ours - peer, None)
    ours, peer = np.mean(means, axis=0)
    yield Result(f"Mean AUROC of {len(paths)} sets", f"{ours:.4f}", f"{peer:.4f}", ours - peer, TARGET_GAIN)
