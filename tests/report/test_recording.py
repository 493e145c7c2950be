import numpy as np
import polars as pl
import pytest

import stream_ad
from stream_ad.report import incidents, overview, page, recent
from stream_ad.report.points import VALUE, Columns, X
from stream_ad.report.recorder import Recorder
from tests.report.support import NOTHING, Data, cycles, incident, scores, x_of


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


@pytest.fixture
def little_memory(monkeypatch):
    """Room for 64 series of 16 buckets, and for the last 5,000 events."""
    monkeypatch.setattr(overview, "MEMORY_CELLS", 2**14)
    monkeypatch.setattr(recent, "RECENT_CELLS", 40_000)
    monkeypatch.setattr(recent, "_SMALL_CELLS", 4000)


@pytest.mark.parametrize(("keys", "chunk"), [(1, 20_000), (1, 777), (7, 1000), (50, 33), (50, 20_000)])
def test_thinning_keeps_exactly_the_extremes_of_equal_stretches(little_memory, keys, chunk):
    values = noise(20_000)
    values[np.random.default_rng(1).random(len(values)) < 0.1] = np.nan
    frame = scores(values, keys).sort("key", "time")  # Series arrive when others are long already.
    recorder = Recorder("test")
    for part in frame.iter_slices(chunk):
        recorder.add(part, NOTHING)
        recorder.catch_up()
    buckets = 1024 // 2 ** int(np.ceil(np.log2(keys)))
    for key in range(keys):
        own = values[key::keys]
        width = 2 ** int(np.ceil(np.log2(len(own) / buckets)))
        naive = [
            (x_of(first + step), own[first + step])
            for first in range(0, len(own), width)
            for step in (np.nanargmin(own[first : first + width]), np.nanargmax(own[first : first + width]))
        ]
        np.testing.assert_array_equal(recorder.overview.points(f"k{key}")[:, 0, [X, VALUE]], naive)


def test_a_file_that_is_too_large_is_thinned_until_it_fits_and_keeps_every_spike(monkeypatch):
    monkeypatch.setattr(page, "MOST_DATA_BYTES", 100_000)
    values, steps = noise(200_000), np.random.default_rng(1).integers(2000, size=100)
    values[steps * 100 + np.arange(100)] = 40 * (-1) ** np.arange(100)
    recorder = Recorder("test")
    recorder.add(scores(values, keys=100), NOTHING)
    html = page.offline(recorder)
    assert len(html) < len(page.render("test", b" ")) + 100_000 * 4 / 3
    data = Data(html)
    for key, step in enumerate(steps):
        for trace in (data.trace(f"k{key}"), data.trace(f"k{key}", "score")):
            assert len(trace["x"]) < 500
            assert np.abs(trace["value"][trace["x"] == x_of(step)]).tolist() == [40]


def test_the_largest_file_is_under_20_megabytes():
    assert len(page.render("test", bytes(page.MOST_DATA_BYTES)).encode()) < 20e6


@pytest.mark.parametrize("chunk", [150, 3000])
def test_the_events_around_an_incident_are_all_kept_in_a_long_stream(little_memory, chunk):
    recorder, frame = Recorder("test"), scores(noise(90_000), keys=3)
    for first in range(0, len(frame), chunk):
        opens, closes = (first <= 3 * step < first + chunk for step in (5000, 5040))
        records = [incident("k1", 5000, state="open")] * opens + [incident("k1", 5000)] * closes
        recorder.add(frame[first : first + chunk], pl.concat(records) if records else NOTHING)
        recorder.catch_up()
    data = Data(page.offline(recorder))
    x = data.trace("k1")["x"]
    assert set(x_of(np.arange(4900, 5101))) <= set(x)
    assert len(x) == len(set(x)) < 800
    assert data.index["totals"] == {"events": 90_000, "series": 3, "incidents": 1}


def test_memory_stops_growing_under_endless_keys_and_incidents(little_memory, monkeypatch):
    monkeypatch.setattr("stream_ad.report.recorder._MOST_CLOSE_UPS", 20)
    recorder = Recorder("test")
    for turn in range(100):
        frame = scores(noise(1000, turn), keys=10).with_columns(pl.col("key") + f"-{turn}")
        recorder.add(frame, incident(f"k0-{turn}", 50, score=99 if turn == 70 else 1))
        recorder.catch_up()
    assert len(recorder.overview.slots) == 64
    assert sum(bool(recorder.recent.of(f"k0-{turn}")) for turn in range(100)) <= 6
    assert len(recorder.recent.close_ups) == 20
    data = Data(page.offline(recorder))
    assert data.index["incidents"][0]["key"] == "k0-70"
    assert len(data.trace("k0-70")["x"]) == 100
    assert "Series after the first 64" in data.notes


def test_the_latest_incidents_are_listed_however_mild():
    kept = incidents.Incidents()
    for start in range(20_000):
        kept.add(incidents.Incident(str(start), "open", "spike", start, "", score=20_000 - start))
    assert [int(name) for name in kept.chosen()] == [*range(4500), *range(19_500, 20_000)]
    assert kept.total == 20_000


def test_the_band_is_the_range_in_each_reason_and_hardly_differs_just_before():
    result = stream_ad.score(cycles(fields=("disk", "cpu")), key="host")
    data = Data(result.plot().html)
    explained = [one for one in data.index["incidents"] if one["fields"]]
    assert explained[0]["peak"] == x_of(1200)
    for one in explained:
        trace = data.trace(one["key"], data.index["fields"].index(one["fields"].split(",")[0]))
        (peak,), before = np.flatnonzero(trace["x"] == one["peak"]), np.argmax(trace["x"] >= one["start"]) - 1
        drawn = trace["expected"][peak] + np.array([-trace["below"][peak], trace["above"][peak]])
        np.testing.assert_allclose(drawn, [one["expected_low"], one["expected_high"]], atol=0.02)
        reach = max(trace["below"][peak], trace["above"][peak])
        assert trace["above"][before] == pytest.approx(reach, rel=0.25)


@pytest.mark.parametrize("place", [0, 1, 5, 500])
def test_an_absurd_value_is_drawn_and_does_not_spoil_the_band(place):
    values = noise(1000)
    values[place] = 1e300
    trace = Data.of(scores(values)).trace("k0")
    assert trace["value"][place] == 1e300
    assert 2.5 < trace["above"][-1] < 3.6


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e-200, 0), (1, 1e12), (1e200, 0)])
def test_values_keep_their_detail_in_any_units(scale, offset):
    values = noise(500) * scale + offset
    trace = Data.of(scores(values).with_columns(expected_cpu=float(offset))).trace("k0")
    np.testing.assert_allclose(trace["value"], values, rtol=0, atol=0.03 * scale)


def test_a_detector_with_no_forecast_still_gets_a_band():
    trace = Data.of(scores(noise(500) + 70).with_columns(expected_cpu=pl.lit(None, pl.Float64))).trace("k0")
    assert trace["expected"][-1] == pytest.approx(70, abs=1)
    assert 2.5 < trace["above"][-1] < 3.6


def test_missing_values_are_gaps_and_late_events_are_counted():
    frame = scores([1, np.nan, 3, 4]).with_columns(status=pl.Series(["ok", "missing", "late", "ok"]))
    data = Data.of(frame)
    np.testing.assert_array_equal(data.trace("k0")["value"], [1, np.nan, 4])
    assert "1 event that came too late" in data.notes


def test_values_may_have_the_names_of_the_products_own_columns():
    frame = pl.DataFrame({name: noise(20) for name in ("key", "time", "score", "expected_score")})
    result = stream_ad.score(frame, time="none", values=frame.columns, detector="kcm")
    columns = Columns.of(result.scores.schema)
    assert (columns.keyed, columns.timed) == (False, False)
    assert columns.fields == ["value_key", "value_time", "score", "expected_score"]
    np.testing.assert_array_equal(Data(result.plot().html).trace("", 3)["x"], np.arange(20))


def test_a_partition_with_other_fields_does_not_stop_the_run():
    recorder = Recorder("test")
    for frame in (scores([1, 2]), scores([3, 4]).rename({"cpu": "disk", "expected_cpu": "expected_disk"})):
        recorder.add(frame, NOTHING)
        recorder.catch_up()
    assert Data(page.offline(recorder)).index["events"] == [4]
