import numpy as np
import pytest

from stream_ad.alerts import tail
from stream_ad.alerts.signals import SIGNALS, VALUE


def naive_bar(signal, memory, rarity):
    """For a signal with no absurd peak, no long run over the bar and nothing to forget."""
    blocks = signal.reshape(-1, tail.BLOCK)
    count = min(tail.PEAKS, len(blocks) * 3 // 4)
    highs, lows = np.sort(blocks.max(axis=1))[::-1], np.sort(blocks.min(axis=1))
    swing = (highs[count // 2] - lows[count // 2]) / 2
    slope = np.mean(np.sqrt(highs[:count] - highs[count])) ** 2 + tail.MARGIN * swing
    return highs[count] + slope * count * ((rarity * count / min(len(signal), memory)) ** (1 / count) - 1)


def fitted(signal, memory, rarity):
    sides = np.zeros(2, tail.TAIL)
    for now, value in enumerate(signal):
        tail.strength(sides[0], value, now)
        tail.strength(sides[1], -value, now)
        if now % tail.BLOCK == tail.BLOCK - 1:
            tail.end_block(sides, SIGNALS[VALUE], memory, rarity / SIGNALS[VALUE]["rarity"], 0.0, 0.0)
    return sides[0]


@pytest.mark.parametrize("blocks", [tail.WARM_BLOCKS, 20, 200])
def test_the_bar_equals_its_naive_twin(blocks):
    signal = np.random.default_rng(blocks).normal(size=blocks * tail.BLOCK)
    assert fitted(signal, 1e9, 1e5)["bar"] == pytest.approx(naive_bar(signal, 1e9, 1e5))


def test_old_peaks_are_forgotten():
    signal = np.random.default_rng(0).normal(size=4000)
    signal[:1000] *= 100
    assert fitted(signal, 1000.0, 1e3)["bar"] < 5 < 100 < fitted(signal, 1e4, 1e3)["bar"]
