from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_ad.engine.intervals import MAX_EMPTY
from stream_ad.errors import SettingsError
from tests.engine.helpers import MINUTE, YEAR, engine_for, events, minutes, run


def late(scores):
    return np.flatnonzero(scores["status"] == "late").tolist()


def steps(scores):
    """Where in its cycle the detector took each event to be."""
    return scores["expected_x"].drop_nulls().to_numpy()


def test_events_are_ordered_within_the_lateness_and_marked_late_beyond_it():
    scores = run(events([0, 2, 1, 5, 3, 2.5, 4, 6]), lateness=2 * MINUTE).scores
    assert minutes(scores["time"]) == [0, 1, 2, 3, 2.5, 4, 5, 6]
    assert late(scores) == [4]


def test_a_shuffled_stream_scores_as_the_sorted_one():
    rng = np.random.default_rng(0)
    frame = events(np.arange(2000), rng.normal(size=2000))
    shuffled = frame[np.argsort(np.arange(2000) + rng.uniform(0, 300, 2000))]
    assert run(shuffled, 97, lateness=300 * MINUTE).scores.equals(run(frame).scores)


def test_equal_times_keep_their_order():
    scores = run(events([0, 1, 1, 1, 0, 1, 1], range(7)), lateness=5 * MINUTE).scores
    assert scores["x"].to_list() == [0, 4, 1, 2, 3, 5, 6]


def test_by_default_nothing_is_held_back():
    frame = events([0, 1, 2, 1.5, 3, 50, 50.001, 50.002, 59])
    engine = engine_for(frame)
    assert [len(engine.process(event).scores) for event in frame.iter_slices(1)] == [1] * len(frame)


def test_a_late_or_timeless_event_keeps_its_value_and_teaches_nothing():
    scores = run(events([*range(20), 5, np.nan, 20], [1] * 20 + [90, 91, 1])).scores
    assert scores[20:22].drop("time").rows() == [(90, 0, 0, "late", None), (91, 0, 0, "late", None)]
    assert scores["time"][21] is None
    assert steps(scores).tolist() == list(range(21))


def test_lateness_is_judged_within_a_key():
    assert not late(run(events([*range(100), *range(100)], key=["a"] * 100 + ["b"] * 100)).scores)


@pytest.mark.parametrize("jitter", [0, 0.02, 0.15])
def test_gaps_keep_the_phase(jitter):
    rng = np.random.default_rng(1)
    kept = np.flatnonzero((rng.random(3000) > 0.15) | (np.arange(3000) < 60))
    kept = kept[(kept < 2000) | (kept > 2300)]
    scores = run(events(kept + rng.uniform(-jitter, jitter, len(kept)))).scores
    assert steps(scores).tolist() == kept.tolist()


@pytest.mark.parametrize(
    "arrivals",
    [
        lambda rng, n: np.arange(n) + rng.uniform(-0.3, 0.3, n),
        lambda rng, n: np.arange(n) + rng.choice([0, 0.6], n, p=[0.95, 0.05]),
        lambda rng, n: np.cumsum(rng.uniform(0.8, 1.2, n)),
        lambda rng, n: np.cumsum(rng.exponential(size=n)),
        lambda rng, n: np.cumsum(rng.exponential(0.3, size=n)).round(),
    ],
    ids=["jitter", "delays", "sleep loop", "random", "coarse stamps"],
)
def test_jitter_and_irregular_arrivals_are_no_gaps(arrivals):
    scores = run(events(arrivals(np.random.default_rng(2), 20_000))).scores
    assert steps(scores).tolist() == list(range(20_000))


@pytest.mark.parametrize("spacing", [0.2, 5])
def test_a_new_spacing_is_learned(spacing):
    later = np.delete(np.arange(1, 200), 150)
    moves = np.diff(steps(run(events([*range(100), *(99 + spacing * later)])).scores))
    assert moves[-150:][moves[-150:] != 1].tolist() == [2]


def test_repeats_in_a_regular_series_do_not_shift_the_phase():
    copies = np.append(np.ones(20, int), np.random.default_rng(3).choice([1, 2], 480, p=[0.8, 0.2]))
    times = np.repeat(np.arange(500), copies)
    scores = run(events(times, times)).scores
    assert steps(scores).tolist() == list(range(500))
    assert len(late(scores)) == len(times) - 500


def test_a_burst_on_one_stamp_is_soon_scored():
    scores = run(events([*range(100), *[99] * 50], range(150))).scores
    assert 0 < len(late(scores)) < 10


def test_daylight_saving_is_nothing_in_a_zone_and_a_late_hour_without_one():
    times = pl.datetime_range(
        datetime(2024, 10, 26), datetime(2024, 10, 28), "5m", time_zone="Europe/Paris", eager=True
    )
    frame = pl.DataFrame({"time": times, "x": 1.0})
    zoned = run(frame).scores
    assert zoned["time"].equals(frame["time"], check_dtypes=True)
    assert steps(zoned).tolist() == list(range(len(frame)))
    naive = run(frame.with_columns(pl.col("time").dt.replace_time_zone(None))).scores
    assert naive.filter(status="late")["time"].dt.hour().to_list() == [2] * 12


@pytest.mark.parametrize("options", [{}, {"lateness": 5 * MINUTE}, {"every": MINUTE, "aggregate": "sum"}])
@pytest.mark.parametrize("error", [10 * YEAR, 8 * 60, -50 * YEAR])
def test_one_wrong_stamp_is_the_only_late_event(error, options):
    scores = run(events([*range(100), 100 + error, *range(101, 200)]), **options).scores
    assert minutes(scores.filter(status="late")["time"]) == [100 + error]
    assert steps(scores)[-1] == 199


@pytest.mark.parametrize("lateness", [0, 5])
@pytest.mark.parametrize(("first", "count"), [(0, 1), (1, 1), (100, 2), (100, 30)])
def test_a_clock_that_was_wrong_is_outvoted(first, count, lateness):
    times = np.arange(400.0)
    times[first : first + count] += 10 * YEAR
    scores = run(events(times), lateness=lateness * MINUTE).scores
    assert len(scores) == 400
    assert len(late(scores)) <= count + 1


def test_old_events_sent_again_stay_late():
    scores = run(events([*range(1000), *range(300), *range(1000, 1100)])).scores
    assert late(scores) == list(range(1000, 1300))


def test_a_real_leap_is_a_gap_even_at_the_end():
    times = [*range(50), *range(5000, 5050), 9000]
    assert steps(run(events(times)).scores).tolist() == times


def test_times_centuries_apart_do_not_overflow():
    times = [datetime(year, 1, 1) + step * MINUTE for year in (1700, 2250) for step in range(30)]
    scores = run(pl.DataFrame({"time": times, "x": 1.0}), lateness=MINUTE).scores
    assert scores["time"].to_list() == times
    assert steps(scores)[30] == (times[30] - times[0]) / MINUTE


@pytest.mark.parametrize("how", ["mean", "sum", "count", "min", "max"])
def test_every_matches_pandas(how):
    rng = np.random.default_rng(4)
    frame = events(np.cumsum(rng.exponential(0.6, 3000)), rng.normal(size=3000))
    wanted = frame.to_pandas().resample("1min", on="time")["x"].agg(how).dropna()
    scores = run(frame, 77, every=MINUTE, aggregate=how).scores
    assert scores["time"].to_list() == wanted.index.to_list()
    np.testing.assert_allclose(scores["x"], wanted, atol=1e-12)
    np.testing.assert_array_equal(steps(scores), (wanted.index - wanted.index[0]) / pd.Timedelta("1min"))


def test_an_open_interval_takes_its_events_in_any_order():
    scores = run(events([0.9, 0.1, 1.5, 0.5, 1.2], [1, 2, 4, 8, 16]), every=MINUTE, aggregate="sum").scores
    assert scores.select("x", "status").rows() == [(3, "warming"), (8, "late"), (20, "warming")]


def test_events_without_values_are_counted_and_a_long_lull_is_a_gap():
    scores = run(events([0, 0.5, 2, 1000]).drop("x"), every=MINUTE, aggregate="count").scores
    assert scores["count"].to_list() == [2, 0, 1, *[0] * MAX_EMPTY, 1]
    assert scores["expected_count"][-1] == 1000


def test_counters_become_rates_across_gaps_holes_and_resets():
    frame = events([0, 1, 3, 4, 5, 5, 6, 7], [0, 60, 300, np.nan, 660, 670, 5, 245]).with_columns(y=7.0)
    scores = run(frame, 3, rates=("x",)).scores
    assert scores["x"].to_list() == [None, 1, 2, None, 3, None, None, 4]
    assert scores["y"].to_list() == [7] * 8


def test_without_time_a_rate_is_per_event():
    assert run(events(x=[1, 3, 7, 0, 2]), rates=("x",)).scores["x"].to_list() == [None, 2, 4, None, 2]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (events(x=[1]), {"lateness": MINUTE}, "lateness needs event times"),
        (events(x=[1]), {"every": MINUTE}, "every needs event times"),
        (events([1]), {"every": timedelta(days=10**6)}, "every must be between"),
        (events([1]), {"lateness": -MINUTE}, "lateness must be between"),
        (events([1]), {"rates": ("bytes",)}, "'bytes' is not among the values"),
        (events([1]).drop("x"), {}, "no values"),
    ],
)
def test_options_that_do_not_fit_are_refused(frame, options, message):
    with pytest.raises(SettingsError, match=message):
        engine_for(frame, **options)
