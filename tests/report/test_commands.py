import os
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import stream_ad
from stream_ad.command.app import app
from stream_ad.pipeline import Pipeline
from stream_ad.report.watching import watching
from stream_ad.settings import Settings
from stream_ad.testing import MemorySource
from tests.report.support import Data, cycles, x_of

EVENTS = cycles(names=("=007", "007"))
RUN = "run events.csv --key host --report run.html"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    EVENTS.write_csv("events.csv")


def command(line, status=0):
    ended = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert ended.exit_code == status, ended.output
    return ended.stderr


def data(name):
    return Data(Path(name).read_text("utf-8"))


@pytest.mark.parametrize(
    ("scores", "incidents", "options"),
    [
        ("s.csv", "i.jsonl", ""),
        ("s.parquet", "i.csv", ""),
        ("s.jsonl.gz", "i.parquet", ""),
        ("s.tsv.gz", "i.tsv", "--time none --values cpu"),
        ("s[1].jsonl", "i[1].csv", "--time none --values cpu"),
    ],
)
def test_saved_output_gives_the_same_report_as_the_run(scores, incidents, options):
    command(f"{RUN} --to {scores} --incidents {incidents} {options}")
    assert "report in report.html" in command(f"report {scores} --incidents {incidents}")
    direct, saved = data("run.html"), data("report.html")
    assert direct.index["incidents"][0]["key"] == "=007"
    assert direct.index["incidents"][0]["peak"] == (1200 if options else x_of(1200))
    assert saved.index == direct.index | {"title": scores}
    assert saved.series == direct.series


def test_without_incidents_the_alarms_are_marked():
    command("run events.csv --key host --to s.csv")
    command("report s.csv")
    report = data("report.html")
    assert len(report.index["incidents"]) == pl.read_csv("s.csv")["alarm"].sum()
    assert report.index["incidents"][0]["start"] == x_of(1200)
    assert "add --incidents" in report.notes


@pytest.mark.parametrize("text", ["", "time,cpu,score,alarm,status,expected_cpu\n"])
def test_no_scores_give_an_empty_page(text):
    Path("s.csv").write_text(text)
    command("report s.csv")
    assert data("report.html").index["totals"] == {"events": 0, "series": 0, "incidents": 0}


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("report events.csv", 1, "cannot read events.csv: these are not scores"),
        ("report events.csv --incidents events.csv", 1, "these are not incidents"),
        ("report absent.csv", 1, "absent.csv: No such file"),
        ("report run.html", 1, "must end with .csv"),
        ("report broken.csv", 1, "cannot read broken.csv"),
        ("report broken.parquet", 1, "cannot read broken.parquet"),
        ("report events.csv --to events.csv", 2, "ends with .html"),
        ("run events.csv --report absent/run.html", 2, "its folder is missing"),
        ("run run.html --format csv --report run.html", 2, "is also the input"),
        ("run empty.csv --report run.html", 1, "error: "),
    ],
)
def test_a_mistake_is_named_and_destroys_nothing(line, status, message):
    Path("run.html").write_text("a\n1\n")
    Path("empty.csv").touch()
    for name in ("broken.csv", "broken.parquet"):
        Path(name).write_text("cpu,score,alarm,status,expected_cpu\nhigh,1,0,ok,1\n")
    assert message in command(line, status)
    assert Path("run.html").read_text() == "a\n1\n"
    assert pl.read_csv("events.csv").height == len(EVENTS)


def run_half_then_all(line):
    EVENTS.head(2000).write_csv("events.csv")
    command(line)
    EVENTS.write_csv("events.csv")
    return command(line)


def test_a_resumed_run_reports_the_whole_stream_from_its_files():
    command(f"{RUN} --to {os.devnull}")
    unbroken = data("run.html")
    line = f"{RUN} --to s.csv --incidents i.csv --state state"
    run_half_then_all(line)
    assert (data("run.html").index, data("run.html").series) == (unbroken.index, unbroken.series)
    command(line)
    assert data("run.html").index == unbroken.index


@pytest.mark.parametrize("options", ["", "--time none --values cpu"])
def test_a_resumed_run_with_no_file_of_scores_says_that_it_is_partial(options):
    line = f"{RUN} --to {os.devnull} --state state {options}"
    assert "only what this run scored" in run_half_then_all(line)
    report = data("run.html")
    assert report.notes.startswith("Partial")
    assert report.index["totals"]["events"] == 1000
    assert bool(report.index["unplaced"]) == bool(options)
    assert "stays as it is" in command(line)
    assert data("run.html").index == report.index


def test_a_stopped_run_says_so():
    pipeline = Pipeline(MemorySource(EVENTS, 1000), Settings(key="host", report="run.html"))
    pipeline.stopping.set()
    with watching(pipeline):
        pipeline.run()
    assert "stopped before the end" in data("run.html").notes


def test_pandas_and_polars_results_give_the_same_plot():
    stream_ad.score(EVENTS.to_pandas(), key="host").plot().save("pandas.html")
    stream_ad.score(EVENTS, key="host", report="polars.html")
    assert data("pandas.html").index == data("polars.html").index | {"title": "Scores"}
    assert data("pandas.html").series == data("polars.html").series
