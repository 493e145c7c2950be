"""Generated streams, and the river loop, for the detectors' tests."""

import numpy as np

from stream_ad import KCM, SAND, Fusion

DETECTORS = [Fusion, KCM, SAND]


def wave(n=4000, period=50, noise=0.05, seed=0, width=None):
    shape = (n,) if width is None else (n, width)
    phase = np.arange(n) * 2 * np.pi / period
    clean = np.sin(phase) if width is None else np.sin(phase[:, None] + np.arange(width))
    return clean + np.random.default_rng(seed).normal(0, noise, shape)


def messy(seed, n=3000):
    """Up to three fields with spikes, a step, holes and a flat stretch."""
    rng = np.random.default_rng(seed)
    values = wave(n, rng.integers(8, 200), seed=seed, width=1 + seed % 3)
    values[rng.integers(0, n, 5)] += 10
    values[rng.integers(0, n) :] += 3
    values[(start := rng.integers(0, n)) : start + 100] = 1
    values[rng.random(values.shape) < 0.01] = np.nan
    values[rng.integers(0, n)] = 1e300
    return values


def events(values):
    return [dict(enumerate(row)) for row in np.reshape(values, (len(values), -1)).tolist()]


def loop(detector, stream):
    scores = []
    for x in stream:
        scores.append(detector.score_one(x))
        detector.learn_one(x)
    return np.array(scores)
