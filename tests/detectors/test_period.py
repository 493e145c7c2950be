"""The automatic window."""

import numpy as np
import pytest
from scipy.signal import lfilter

from stream_ad import SAND
from tests.detectors.streams import wave


def period_of(values):
    detector = SAND()
    detector.update_many(values)
    return detector._state["fields"]["history"]["period"].item()


@pytest.mark.parametrize("period", [2.0, 5, 24, 37.5, 288, 1440, 10_000])
def test_short_and_long_periods_are_found(period):
    n = int(max(2000, 6 * period))
    trend = np.arange(n) / n
    values = np.cos(np.arange(n) * 2 * np.pi / period) + trend + np.random.default_rng(0).normal(0, 0.3, n)
    assert period_of(values) == pytest.approx(period, rel=0.02)


def test_the_day_is_preferred_to_the_week():
    hours = np.arange(24 * 7 * 8)
    assert period_of(wave(len(hours), 24) * np.where(hours % 168 < 120, 1, 0.5)) == pytest.approx(
        24, rel=0.02
    )


@pytest.mark.parametrize("memory", [0, 0.9, 1], ids=["noise", "autocorrelated", "random walk"])
@pytest.mark.parametrize("seed", range(5))
def test_no_period_is_invented_for_noise(memory, seed):
    assert period_of(lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=10_000))) == 0


@pytest.mark.parametrize(
    "values", [np.full(5000, 3.3), 1e9 + 0.1 * np.arange(5000)], ids=["constant", "ramp"]
)
def test_no_period_is_invented_for_a_line(values):
    assert period_of(values) == 0
