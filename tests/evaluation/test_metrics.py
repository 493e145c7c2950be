import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from stream_ad.evaluation.metrics import nab_score, spans, vus_pr


def marks(*places, length=2000):
    array = np.zeros(length, np.int8)
    array[np.r_[places].astype(int) if places else []] = 1
    return array


LABEL = marks(slice(1000, 1100))


def nab(*alarms):
    return nab_score([(LABEL, marks(*alarms))], threshold=0.5)


def test_spans_include_both_ends():
    assert spans(np.array([1, 1, 0, 0, 1])).tolist() == [[0, 1], [4, 4]]


def test_nab_runs_from_no_alarm_to_the_earliest_one():
    assert nab() == 0
    assert nab(1000) == nab(1000, 1050) == pytest.approx(100)
    assert 100 > nab(1050) > nab(1099) > 50


def test_nab_charges_for_false_alarms_after_the_probation_and_less_just_behind_an_anomaly():
    assert nab(100, 1000) == pytest.approx(100)
    assert nab(500, 1000) == pytest.approx(100 - 100 * 0.11 / 2)
    assert nab(500, 1000) < nab(1000, 1110) < 100


def test_nab_can_find_the_best_threshold():
    score = np.random.default_rng(0).random(2000) + marks(1020)
    assert nab_score([(LABEL, score)]) == pytest.approx(
        max(nab_score([(LABEL, score)], threshold=level) for level in np.sort(score)[-100:])
    )


def test_vus_pr_without_a_buffer_is_average_precision_for_one_anomaly():
    score = np.random.default_rng(0).normal(size=2000) + LABEL
    assert vus_pr(LABEL, score, 0, steps=2000) == pytest.approx(
        average_precision_score(LABEL, score), abs=1e-3
    )


def test_vus_pr_gives_a_near_miss_some_credit():
    near, far = marks(slice(1100, 1120)), marks(slice(1500, 1520))
    assert vus_pr(LABEL, LABEL, 50) == pytest.approx(1)
    assert vus_pr(LABEL, near, 100) > 2 * vus_pr(LABEL, far, 100)
