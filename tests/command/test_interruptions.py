"""The real command in a real process, stopped in every way."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

from stream_ad import run
from tests.pipeline.support import COMMAND, events, flags, outputs_in, stream_ad, written

EVENTS = events().sort("time", "host")
SCORING = {"key": "host", "settled": True}
KILLS = int(os.environ.get("KILLS", 6))  # Set it higher for a soak.


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Many files, so that a short input has many chunks."""
    folder = tmp_path_factory.mktemp("input")
    for number, part in enumerate(EVENTS.iter_slices(300)):
        part.write_csv(folder / f"{number:02}.csv")
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def unbroken(inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    run(inputs, **SCORING, **outputs_in(folder))
    assert all(written(folder).values())
    return written(folder)


def options(folder, **more):
    return flags(**SCORING, **outputs_in(folder), state=folder / "state", commit_interval="0s", **more)


def wait_for_rows(path, rows, process):
    while not path.exists() or path.read_bytes().count(b"\n") < rows:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)


def test_kill_9_at_random_points(inputs, unbroken, tmp_path):
    def doomed(steps, folder, snapshots):
        arguments = [str(steps), "run", *inputs, *options(folder, snapshot_interval=snapshots)]
        script = Path(__file__).with_name("doomed.py")
        return subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True)

    steps, chance = int(doomed(-1, tmp_path / "measured", "0s").stdout), random.Random(7)
    kills = rounds = 0
    while kills < KILLS:
        folder = tmp_path / str(rounds := rounds + 1)
        while (
            ended := doomed(chance.randint(1, steps * 2 // 3), folder, chance.choice(["0s", "1h"]))
        ).returncode:
            assert ended.returncode == -signal.SIGKILL, ended.stderr
            kills += 1
        assert written(folder) == unbroken


def test_a_disk_that_fills_up(inputs, unbroken, tmp_path):
    for room in (30_000, 150_000):
        ended = stream_ad(
            "run",
            *inputs,
            *options(tmp_path),
            preexec_fn=lambda room=room: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        )
        assert ended.returncode == 1
        assert "Traceback" not in ended.stderr
        assert str(tmp_path) in ended.stderr.splitlines()[-1]
    assert stream_ad("run", *inputs, *options(tmp_path)).returncode == 0
    assert written(tmp_path) == unbroken


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_replay_cleanly(stop, inputs, unbroken, tmp_path):
    command = [*COMMAND, "run", *inputs, *options(tmp_path, speed=6000)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for_rows(tmp_path / "scores.csv", 100, process)
        with pytest.raises(Exception, match="another run is using"):
            run(inputs, **SCORING, **outputs_in(tmp_path), state=tmp_path / "state")
        process.send_signal(stop)
        time.sleep(0.001)
        process.send_signal(stop)
        messages = process.stderr.read()
    assert process.returncode == 128 + stop
    assert messages.endswith("stopped; the same command resumes\n")
    resumed = stream_ad("run", *inputs, *options(tmp_path))
    assert "replaying" not in resumed.stderr
    assert written(tmp_path) == unbroken


def test_ctrl_c_without_state_writes_the_events_that_were_held_back(tmp_path):
    lines = events(keys=1).filter(pl.col("cpu") != "oops")
    command = [*COMMAND, "run", "-", *flags(settled=True, lateness="5m", to=tmp_path / "scores.csv")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdin.write(lines.write_csv())
        process.stdin.flush()
        wait_for_rows(tmp_path / "scores.csv", 100, process)
        time.sleep(1)
        assert len(pl.read_csv(tmp_path / "scores.csv")) < len(lines)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert len(pl.read_csv(tmp_path / "scores.csv")) == len(lines)


def test_standard_input_goes_on_where_it_stopped(tmp_path):
    whole = stream_ad("run", "-", *flags(**SCORING), input=EVENTS.write_csv())
    for part in (EVENTS[:2000], EVENTS[2000:]):
        assert stream_ad("run", "-", *options(tmp_path), input=part.write_csv()).returncode == 0
    assert (tmp_path / "scores.csv").read_text() == whole.stdout


def test_a_closed_pipe_is_no_error(inputs):
    command = [*COMMAND, "run", *inputs[:7], "--key=host"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith("key,time,cpu,score,alarm,status")
        process.stdout.close()
        assert "rror" not in process.stderr.read()
    assert process.returncode == 0


def test_kill_9_while_following_a_file_that_ends_in_half_a_line_and_is_rotated(tmp_path):
    sound, log = EVENTS.filter(pl.col("cpu").ne_missing("oops")), tmp_path / "app.csv"
    first, second = sound[:3000].write_csv(), sound[3000:].write_csv()
    half = first.index("\n", len(first) // 2) - 2
    settings = flags(key="host", follow=True, to=tmp_path / "scores.csv", state=tmp_path / "state")

    def follow_until(rows, stop):
        with subprocess.Popen([*COMMAND, "run", log, *settings], stderr=subprocess.PIPE) as process:
            wait_for_rows(tmp_path / "scores.csv", rows, process)
            while not any(tmp_path.glob("state/input/snapshot-*[0-9]")):
                time.sleep(0.02)
            process.send_signal(stop)
        return process.returncode

    log.write_text(first[:half])
    follow_until(first[:half].count("\n"), signal.SIGKILL)
    with log.open("a") as file:
        file.write(first[half:])
    log.rename(tmp_path / "app.csv.1")
    log.write_text(second)
    assert follow_until(len(sound) + 1, signal.SIGTERM) == 0
    sound.write_csv(tmp_path / "whole.csv")
    run(tmp_path / "whole.csv", key="host", to=tmp_path / "unbroken.csv")
    assert (tmp_path / "scores.csv").read_bytes() == (tmp_path / "unbroken.csv").read_bytes()
