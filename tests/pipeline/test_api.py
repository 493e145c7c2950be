import logging
import runpy
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stream_ad import KCM, run, score
from stream_ad.errors import InputError, SettingsError
from stream_ad.pipeline import Mark
from stream_ad.pipeline.compiling import announce_compilation
from stream_ad.testing import MemorySink, MemorySource
from tests.pipeline.support import events

TEXT = events().sort("time", "host")
FRAME = (
    TEXT.filter(pl.col("cpu") != "oops")
    .cast({"cpu": pl.Float64})
    .with_columns(pl.col("time").str.to_datetime())
)


def test_a_frame_scores_as_its_file_does(tmp_path):
    TEXT.write_csv(tmp_path / "in.csv")
    summary = run(
        tmp_path / "in.csv", key="host", to=(scores := MemorySink()), incidents=(found := MemorySink())
    )
    result = score(TEXT, key="host")
    assert_frame_equal(result.scores, scores.frame)
    assert_frame_equal(result.incidents, found.frame)
    assert summary.events == len(result.scores)
    assert summary.incidents == result.scores["alarm"].sum() > 0
    assert summary.rejected == len(result.dead_letters) == len(TEXT) - summary.events > 0


def test_scores_are_those_of_the_detector_by_itself():
    values = FRAME.filter(host="h0")["cpu"]
    scores = score(values.to_frame().lazy(), detector="kcm").scores["score"]
    np.testing.assert_array_equal(scores, KCM().update_many(values.to_numpy()))


def test_rows_keep_their_order_when_each_series_is_in_order():
    by_host = FRAME.sort("host", "time")
    assert score(by_host, key="host").scores["cpu"].equals(by_host["cpu"])


def test_a_shuffled_frame_is_scored_in_time_order():
    shuffled = FRAME.sample(fraction=1, shuffle=True, seed=1)
    scores = score(shuffled, key="host").scores
    assert_frame_equal(scores.sort("time", "key"), score(FRAME, key="host").scores)


@pytest.mark.parametrize(
    "reshape",
    [
        lambda table: table,
        lambda table: table.set_index("time"),
        lambda table: table.set_index("time").rename_axis(None),
        lambda table: table.set_index(["host", "time"]),
        lambda table: table.set_index(table.index[::-1] * 2),
        lambda table: table.astype({"host": "category", "cpu": "Float64"}),
        lambda table: table.astype(object),
    ],
)
def test_pandas_in_pandas_out(reshape):
    result, expected = score(reshape(FRAME.to_pandas()), key="host"), score(FRAME, key="host")
    assert all(isinstance(frame, pd.DataFrame) for frame in result)
    np.testing.assert_array_equal(result.scores["score"], expected.scores["score"])
    np.testing.assert_array_equal(result.scores["time"], FRAME["time"])
    assert list(result.incidents["reason"]) == list(expected.incidents["reason"])


def test_a_pandas_series_keeps_its_time_zone():
    times = pd.date_range("2026-03-28", periods=300, freq="h", tz="Europe/Paris")
    scores = score(pd.Series(np.arange(300) % 24, times)).scores
    assert list(scores["time"]) == list(times)
    assert str(scores["time"].dt.tz) == "Europe/Paris"


@pytest.mark.parametrize(
    ("frame", "settings", "error", "cause"),
    [
        ("cpu.csv", {}, InputError, "pandas or polars frame"),
        (FRAME.select("host"), {}, InputError, "numeric|number"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, InputError, "two columns named 'a'"),
        (FRAME, {"to": "out.csv"}, SettingsError, "use run"),
        (FRAME, {"kye": "host"}, SettingsError, "did you mean 'key'"),
    ],
)
def test_misuse_is_explained(frame, settings, error, cause):
    with pytest.raises(error, match=cause):
        score(frame, **settings)


def test_a_source_can_drive_partitions_of_its_own(tmp_path):
    class Sharded:
        def drive(self, pipeline):
            for host in ("h0", "h1", "h2"):
                partition = pipeline.partition(f"group/{host}", among=3)
                start = partition.restore(len(FRAME)) or Mark()
                for chunk in MemorySource(FRAME.filter(host=host), 500).read(start.position):
                    pipeline.publish(partition.process(chunk))
                    partition.snapshot(Mark(chunk.position, chunk.position))

    first = run(Sharded(), key="host", state=tmp_path)
    assert (first.events, first.keys) == (len(FRAME), 3)
    assert run(Sharded(), key="host", state=tmp_path).events == 0


def test_compilation_of_our_own_kernels_is_announced_once(caplog):
    def compile_in(module):
        def nothing():
            return 0

        nothing.__module__ = module
        numba.njit(nothing)()

    caplog.set_level(logging.INFO, "stream_ad")
    with announce_compilation():
        compile_in("numba.helpers")
        assert not caplog.messages
        compile_in("stream_ad.kernels.one")
        compile_in("stream_ad.kernels.another")
    assert len(caplog.messages) == 1


@pytest.mark.parametrize("name", ["replay_csv.py", "score_frame.py"])
def test_examples(name, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / name), run_name="__main__")
    assert "expected" in capsys.readouterr().out
