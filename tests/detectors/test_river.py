"""The detectors as river users meet them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import anomaly, checks, preprocessing

from stream_ad import KCM, SAND, Fusion
from stream_ad.errors import InputError, SettingsError
from tests.detectors.streams import DETECTORS, events, loop, wave

each_detector = pytest.mark.parametrize("make", DETECTORS)


def labelled(model, scale=1):
    """In place of the data set that river's checks would download."""
    values = wave(1000 * scale, width=3)
    labels = np.zeros(len(values), int)
    values[900:906] += 5
    labels[900:906] = 1
    yield [(dict(zip("abc", row, strict=True)), y) for row, y in zip(values.tolist(), labels, strict=True)]


@each_detector
def test_rivers_estimator_checks(make, monkeypatch):
    monkeypatch.setattr(checks, "_yield_datasets", labelled)
    checks.check_estimator(make())


def flags(detector, values, **options):
    model = preprocessing.StandardScaler() | anomaly.QuantileFilter(detector, q=0.995, **options)
    flagged = []
    for x in events(values):
        flagged.append(model["QuantileFilter"].classify(model.score_one(x)))
        model.learn_one(x)
    return np.array(flagged)


@each_detector
def test_in_a_pipeline_with_a_quantile_filter(make):
    values = wave(3000)
    values[2500] = 6
    flagged = flags(make(), values, protect_anomaly_detector=False)
    assert flagged[2500]
    assert flagged[1000:].mean() < 0.05


@each_detector
def test_a_filter_that_withholds_events_does_not_lock_the_detector_out(make):
    values = wave(3000)
    values[2999] = 1000
    flagged = flags(make(), values)
    assert flagged[2999]
    assert flagged[1000:].mean() < 0.1


def test_a_clone_keeps_the_settings_and_forgets_the_data():
    detector = SAND(window=20, k=2)
    detector.update_many(wave(500))
    clone = detector.clone()
    assert (clone.window, clone.k, clone.fields) == (20, 2, [])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frames_columns_are_the_fields_of_a_loop(frame):
    a, b = wave(600, width=2).T
    stream = [{"b": y, "a": x} for x, y in zip(a, b, strict=True)]
    mixed = Fusion()
    first = mixed.update_many(frame({"a": a[:200], "b": b[:200]}))
    second = mixed.update_many(frame({"b": b[200:400], "a": a[200:400]}))
    np.testing.assert_array_equal(np.r_[first, second, loop(mixed, stream[400:])], loop(Fusion(), stream))


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_a_named_series_is_the_field_of_that_name(series):
    detector = Fusion()
    detector.update_many(series(wave(100)).rename("cpu"))
    assert detector.fields == ["cpu"]


def test_an_array_and_then_named_events_are_one_series():
    values, detector = wave(600, width=2), Fusion()
    detector.update_many(values[:400])
    stream = [{"load": a, "cpu": b} for a, b in values[400:].tolist()]
    np.testing.assert_array_equal(loop(detector, stream), Fusion().update_many(values)[400:])
    assert detector.fields == ["load", "cpu"]


@each_detector
def test_bad_input_is_named(make):
    detector = make()
    detector.learn_one({"cpu": 1.0})
    with pytest.raises(InputError, match="field 'cpu' must be a number, not 'high'"):
        detector.score_one({"cpu": "high"})
    with pytest.raises(InputError, match="3 columns, but the detector has learned 1"):
        detector.update_many(np.zeros((5, 3)))
    with pytest.raises(InputError, match="shape"):
        detector.update_many(np.zeros((5, 1, 1)))
    assert len(detector.update_many([])) == 0


@pytest.mark.parametrize("make", [lambda: KCM(size=2), lambda: SAND(window=2.5), lambda: SAND(k=0)])
def test_bad_settings_are_named(make):
    with pytest.raises(SettingsError, match="must be a whole number from"):
        make()
