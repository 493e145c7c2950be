"""Values that break comparable tools, and the right scores for each."""

import numpy as np
import pytest

from stream_ad import KCM, SAND, Fusion
from stream_ad.detectors.protocol import MISSING, OK, WARMING, Scored
from stream_ad.state import new_state
from tests.detectors.streams import DETECTORS, events, loop, wave

each_detector = pytest.mark.parametrize("make", DETECTORS)
SETTLED = 1500  # events after which every view has settled


def stands_out(scores, start, stop):
    """Whether the highest score of the stretch is above all since the detector settled."""
    return scores[start:stop].max() > 1.2 * scores[SETTLED:start].max() + 0.5


def with_burst(values, *starts):
    values = values.copy()
    for start in starts:
        values[start : start + 6] += [4, -4, 4, -4, 4, -4]
    return values


@each_detector
def test_scoring_changes_nothing(make):
    detector = make()
    assert detector.score_one({0: 1.0}) == 0
    assert detector.fields == []
    loop(detector, events(wave(1000)))
    before = {name: array.tobytes() for name, array in detector._state.items()}
    first = detector.score_one({0: 5.0})
    detector.score_one({0: np.nan, "new": 3.0})
    assert detector.score_one({0: 5.0}) == first != 0
    assert {name: array.tobytes() for name, array in detector._state.items()} == before


@each_detector
def test_warming_lasts_as_long_as_announced_and_scores_zero(make):
    detector = make()
    out = detector.explain_many(wave(1000))
    assert (out.status[: detector.warm_up] == WARMING).all()
    assert not out.score[: detector.warm_up].any()
    assert (out.status[detector.warm_up :] == OK).all()


@each_detector
@pytest.mark.parametrize("level", [0.0, 7.5, 1e9])
@pytest.mark.parametrize("at", [3000, 3001])
def test_the_first_departure_from_a_constant_stands_out(make, level, at):
    values = np.full(3100, level)
    values[at] += 0.5
    scores = make().update_many(values)
    assert not scores[:at].any()
    assert scores[at] > 3


@each_detector
def test_a_constant_field_beside_a_lively_one_stands_out_when_it_moves(make):
    values = np.c_[wave(), np.full(4000, 3.0)]
    values[3000:3003, 1] = 3.1, 3.2, 3.3
    out = make().explain_many(values)
    assert stands_out(out.score, 3000, 3003)
    assert out.blame[3002].argmax() == 1


@each_detector
@pytest.mark.parametrize(
    "lively", [wave(), np.random.default_rng(0).normal(size=4000)], ids=["wave", "noise"]
)
def test_a_flat_stretch_stands_out(make, lively):
    values = lively.copy()
    values[3000:3100] = values[3000]
    assert stands_out(make().update_many(values), 3000, 3100)


@each_detector
@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e9, 0), (1, 1e9), (1e-3, -273.15)])
def test_units_and_offset_do_not_matter(make, scale, offset):
    values = with_burst(wave(), 3000)
    plain, converted = make().update_many(values), make().update_many(values * scale + offset)
    np.testing.assert_allclose(converted, plain, atol=0.05, rtol=0.02)


@each_detector
@pytest.mark.parametrize("hole", [np.nan, np.inf, -np.inf, None, ""])
def test_a_missing_value_scores_zero_and_harms_nothing(make, hole):
    stream, detector = events(with_burst(wave(), 3000)), make()
    stream[2000:2010] = [{0: hole}] * 5 + [{}] * 5
    scores = loop(detector, stream)
    assert detector.explain_one({0: hole}).status[0] == MISSING
    assert not scores[2000:2010].any()
    assert scores[2010:3000].max() < 1.5 * make().update_many(wave())[SETTLED:].max()
    assert stands_out(scores, 3000, 3010)


@each_detector
def test_anomalies_show_through_frequent_holes(make):
    values = with_burst(wave(6000), 5000)
    holes = np.random.default_rng(1).random(6000) < 0.05
    holes[4990:5010] = False
    assert stands_out(make().update_many(np.where(holes, np.nan, values)), 5000, 5010)


@pytest.mark.parametrize("make", [Fusion, SAND])
@pytest.mark.parametrize("gap", [3, 125, 50 * 10**7 + 25])
def test_a_gap_does_not_shift_the_phase(make, gap):
    steps = np.r_[np.arange(3000), np.arange(3000, 4000) + gap]
    values = (np.sin(steps * 2 * np.pi / 50) + np.random.default_rng(0).normal(0, 0.05, 4000))[:, None]
    detector, gaps = make(), np.r_[0, np.diff(steps) - 1]
    out = Scored.empty(4000, 1, detector.views)
    detector.advance(new_state(detector.layout(1), 1), np.array([[0, 0, 4000]]), values, gaps, out)
    assert out.score[3000:].max() < 1.2 * make().update_many(wave())[SETTLED:].max()
    assert np.abs(out.expected - values)[3000:].max() < 0.4


@each_detector
def test_fields_may_vanish_and_appear(make):
    stream = [{"a": a, "b": b} for a, b in wave(7000, width=2).tolist()]
    for t, x in enumerate(stream):
        if t < 1000 or 2500 <= t < 2600:
            del x["b"]
        if 6000 <= t < 6006:
            x["b"] += 4 * (-1) ** t
    assert stands_out(loop(make(), stream)[1000:], 5000, 5010)


@each_detector
@pytest.mark.parametrize("absurd", [1e300, -1.7e308, 2.0**63, 4294967295.0])
@pytest.mark.parametrize("at", [0, 20, 100, 2000])
def test_an_absurd_value_does_not_blind(make, absurd, at):
    values = with_burst(wave(6000), 5000)
    values[at] = absurd
    scores = make().update_many(values)
    assert np.isfinite(scores).all()
    assert stands_out(scores[1500:], 3500, 3510)
    assert at < SETTLED or stands_out(scores, at, at + 1)


@each_detector
@pytest.mark.parametrize("step", [5, 1e9])
def test_a_step_that_stays_becomes_normal(make, step):
    values = with_burst(wave(9000), 8000)
    values[3000:] += step
    scores = make().update_many(values)
    assert stands_out(scores, 3000, 3010)
    assert scores[3700:8000].max() < scores[3000:3010].max() / 2
    assert stands_out(scores[4000:], 4000, 4010)


@each_detector
def test_an_anomaly_is_found_each_time_that_it_comes(make):
    scores = make().update_many(with_burst(wave(6000), 2000, 3000, 4000))
    usual = scores[SETTLED:2000].max()
    assert all(scores[start : start + 10].max() > 1.5 * usual for start in (2000, 3000, 4000))


@pytest.mark.parametrize("make", [Fusion, KCM])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_larger_departure_scores_higher(make, noise):
    detector = make()
    detector.update_many(np.random.default_rng(0).normal(5, noise, 2000))
    scores = [detector.score_one({0: 5 + size}) for size in (0.1, 1, 10, 1e3, 1e6, 1e30, 1e300)]
    assert (np.diff(scores) > 0).all()


def test_sand_scores_a_larger_departure_higher_until_it_is_all_the_shape_there_is():
    detector = SAND()
    detector.update_many(wave(2000))
    assert (np.diff([detector.score_one({0: size}) for size in (0.5, 1, 3, 10, 100)]) > 0).all()


@each_detector
@pytest.mark.parametrize("values", [wave(noise=0), np.arange(4000) % 7.0], ids=["sine", "sawtooth"])
def test_an_exactly_periodic_series_scores_low(make, values):
    scores = make().update_many(values)
    assert np.abs(scores[SETTLED:]).max() < 4


def test_an_exact_sine_needs_fewer_clusters_than_asked_for():
    detector = SAND(window=50, k=6)
    detector.update_many(np.tile(np.sin(np.arange(25) * 2 * np.pi / 25), 400))
    assert 1 <= detector._state["fields"]["shapes"]["kept"].item() < 6


@pytest.mark.parametrize("make", [Fusion, KCM])
def test_fields_that_stop_moving_together_stand_out(make):
    rng = np.random.default_rng(0)
    load = rng.uniform(0, 1, 4000)
    values = np.c_[load, 2 * load] + rng.normal(0, 0.01, (4000, 2))
    values[3000] = 0.1, 1.7
    assert stands_out(make().update_many(values), 3000, 3001)


def test_a_day_without_its_peak_stands_out_at_one_minute_steps():
    day = 1440
    values = np.maximum(wave(14 * day, day, noise=0), 0)
    values[12 * day : 13 * day] = 0
    scores = Fusion().update_many(values + np.random.default_rng(0).normal(0, 0.05, len(values)))
    assert scores[12 * day : 13 * day].max() > 1.2 * scores[9 * day : 12 * day].max()


@pytest.mark.parametrize("make", [Fusion, SAND])
def test_the_expected_value_keeps_to_the_rhythm_through_an_anomaly(make):
    clean = wave(noise=0)
    expected = make().explain_many(with_burst(wave(), 3000)).expected[:, 0]
    assert np.abs(expected - clean)[SETTLED:].max() < 0.3


@pytest.mark.parametrize("make", [Fusion, SAND])
def test_the_expected_value_resists_a_step_and_then_accepts_it(make):
    values = np.random.default_rng(0).normal(size=2200) + 1000 * (np.arange(2200) >= 2000)
    expected = make().explain_many(values).expected[:, 0]
    assert expected[2000:2060].max() < 20
    assert expected[2080:] == pytest.approx(1000, abs=3)


def test_an_old_step_does_not_come_back_in_the_expected_value():
    values = wave() + 10 * (np.arange(4000) >= 2000)
    assert np.abs(Fusion().explain_many(values).expected[:, 0] - values)[2030:].max() < 0.5


def test_kcm_expects_what_similar_events_had():
    detector = KCM()
    loop(detector, [{"a": i % 50, "b": i % 50, "c": 100 + 2 * (i % 50)} for i in range(1000)])
    assert detector.expected_one({"a": 10, "b": 10})["c"] == pytest.approx(120, abs=3)
