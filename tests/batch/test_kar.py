import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from stream_ad.batch import KAR, KCM, KCMPipeline

pytestmark = pytest.mark.usefixtures("torch")

TRAIN, TEST = np.random.default_rng(0).normal(size=(2, 200, 4))


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    check_estimator(KAR(epochs=1))


def test_without_a_correction_it_is_kcm():
    kar, kcm = KAR(rho=0).fit(TRAIN), KCM().fit(TRAIN)
    assert_array_equal(kar.anomaly_score(TEST), kcm.anomaly_score(TEST))
    assert_array_equal(kar.decision_function(TEST), kcm.decision_function(TEST))


@pytest.mark.parametrize("rho", [0.05, 0.5])
def test_the_correction_never_exceeds_rho(rho):
    kar = KAR(rho=rho, epochs=10, learning_rate=0.1, random_state=0).fit(TRAIN)
    lengths = np.linalg.norm(kar.correction(TEST * np.geomspace(1e-3, 1e300, 200)[:, None]), axis=1)
    assert 0.9 * rho < lengths.max() <= rho * (1 + 1e-15)
    assert np.abs(kar.anomaly_score(TEST * 5) - KCM().fit(TRAIN).anomaly_score(TEST * 5)).max() <= rho


def test_training_shrinks_the_residuals():
    losses = []
    kar = KAR(epochs=40, random_state=0)
    kar.fit(TRAIN, on_epoch=lambda kar: losses.append(np.mean(kar.anomaly_score(TRAIN) ** 2)))
    assert len(losses) == 40
    assert losses[-1] < 0.5 * np.mean(KCM().fit(TRAIN).anomaly_score(TRAIN) ** 2)


def test_a_seed_repeats_and_leaves_the_global_generator_alone(torch):
    before = torch.get_rng_state()
    first, again, other = (KAR(epochs=2, random_state=s).fit(TRAIN).anomaly_score(TEST) for s in (0, 0, 1))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_the_users_module_is_copied_and_trained(torch):
    network = torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(4, 4))
    before = network[1].weight.clone()
    kar = KAR(network=network, epochs=3).fit(TRAIN)
    assert torch.equal(network[1].weight, before)
    assert not torch.equal(kar.network_[1].weight.float(), before)
    assert_array_equal(kar.anomaly_score(TEST), kar.anomaly_score(TEST))


def test_an_unfit_network_is_named(torch):
    with pytest.raises(ValueError, match="keep the shape"):
        KAR(network=torch.nn.Linear(4, 1)).fit(TRAIN)
    with pytest.raises(ValueError, match="with parameters"):
        KAR(network=torch.nn.Identity()).fit(TRAIN)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.filterwarnings("error")
def test_it_scores_a_stream_frozen(scaled):
    frame = pd.DataFrame(TEST, columns=list("abcd"))
    kar = KCMPipeline([("scale", StandardScaler()), ("kar", KAR(epochs=2))]) if scaled else KAR(epochs=2)
    kar.fit(pd.DataFrame(TRAIN, columns=list("abcd")))
    live, expected = pickle.loads(pickle.dumps(kar.to_stream())).clone(), kar.anomaly_score(frame)
    for event, score in zip(frame[list("dcba")].to_dict("records")[:20], expected, strict=False):
        live.learn_one(event)
        assert live.score_one(event) == pytest.approx(score)
    for rows in (TEST, frame[list("dcba")], pl.from_pandas(frame[list("dcba")])):
        assert_allclose(live.update_many(rows), expected)


def test_a_frozen_stream_copes_with_gaps_and_names_bad_events():
    live = KAR(epochs=2).fit(TRAIN).to_stream(list("abcd"))
    assert live.score_one({"a": 9, "b": None, "c": np.inf}) > 3 * live.score_one({"a": 0}) > 0
    assert live.score_one({}) == live.score_one({"a": np.nan}) == 0
    with pytest.raises(ValueError, match="none of the fields"):
        live.score_one({"x": 1})
    with pytest.raises(ValueError, match="numbers"):
        live.score_one({"a": "high"})
    with pytest.raises(ValueError, match="shape"):
        live.update_many(TEST[:, :3])
