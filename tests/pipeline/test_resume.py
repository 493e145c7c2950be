"""However a run ends, running it again gives what an unbroken run writes."""

import errno
import logging
import os
import random
import shutil
import threading
import uuid
from contextlib import suppress

import fsspec
import polars as pl
import pytest

from stream_ad import run
from stream_ad.errors import InputError, SettingsError, SnapshotError, StreamAdError
from stream_ad.pipeline import connectors, lock
from stream_ad.testing import MemorySink, MemorySource
from tests.pipeline.support import Crash, Crashing, events, outputs_in, written

EVENTS = events()
SCORING = {"key": "host", "detector": "kcm", "settled": True, "lateness": "2m"}
EAGER = {"commit_interval": "0s", "snapshot_interval": "0s"}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    run(MemorySource(EVENTS), **SCORING, **outputs_in(folder))
    assert all(written(folder).values())
    return written(folder)


@pytest.fixture
def settings(tmp_path):
    return SCORING | EAGER | outputs_in(tmp_path) | {"state": tmp_path / "state"}


def crash(settings, rows, frame=EVENTS, **options):
    with pytest.raises(Crash):
        run(Crashing(frame, rows, **options), **settings)


def checkpoints(settings, kind):
    return sorted((settings["state"] / "input").glob(f"{kind}-*"))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("place", ["disk", "url"])
def test_crashes_with_any_chunks_and_any_rhythm(seed, place, settings, tmp_path, unbroken):
    chance = random.Random(seed)
    if place == "url":
        settings["state"] = f"memory://{uuid.uuid4().hex}"
    for rows in sorted(chance.sample(range(len(EVENTS)), 5)):
        rhythm = {name: chance.choice(["0s", "0s", "1h"]) for name in EAGER}
        crash(settings | rhythm, rows, chunk_size=chance.randint(50, 400))
    run(MemorySource(EVENTS), **settings)
    assert written(tmp_path) == unbroken


@pytest.mark.parametrize("place", ["disk", "url"])
def test_evicted_keys_survive_crashes(place, settings, tmp_path):
    frame = pl.concat(
        [events(100, seed=day).with_columns(pl.col("host") + f"-{day % 4}") for day in range(12)]
    )
    settings |= {"time": "none", "lateness": "0s", "values": "cpu"}
    run(MemorySource(frame), **settings | outputs_in(tmp_path / "roomy") | {"state": None})
    settings |= {"memory": "1B"} | ({"state": f"memory://{uuid.uuid4().hex}"} if place == "url" else {})
    for rows, interval in [(1000, "0s"), (2000, "1h"), (3000, "0s")]:
        crash(settings | {"snapshot_interval": interval}, rows, frame)
    assert "evictions" in str(run(MemorySource(frame), **settings))
    assert written(tmp_path) == written(tmp_path / "roomy")


def test_a_replay_shows_nothing_twice(settings):
    class Tally:
        rows = 0

        def observe(self, output):
            self.rows += output.scores.height + output.rejects.height

    settings |= {"snapshot_interval": "1h", "observers": [tally := Tally()]}
    crash(settings, 3000)
    assert len(checkpoints(settings, "snapshot")) == 1
    run(MemorySource(EVENTS), **settings)
    assert tally.rows == len(EVENTS)


def test_a_finished_run_has_nothing_to_add(settings, tmp_path, unbroken):
    run(MemorySource(EVENTS), **settings)
    for _ in range(2):
        assert run(MemorySource(EVENTS), **settings).events == 0
        assert written(tmp_path) == unbroken


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet", "scores.jsonl.gz"])
def test_an_input_that_grows_between_runs(name, settings, tmp_path):
    source = tmp_path / "events.csv"
    settings["to"] = tmp_path / name
    for rows in (1000, 1000, 3001, len(EVENTS)):
        EVENTS.sort("time", "host").head(rows).write_csv(source)
        run(source, **settings)
    run(source, **SCORING, to=tmp_path / f"whole-{name}")
    assert (tmp_path / name).read_bytes() == (tmp_path / f"whole-{name}").read_bytes()


def test_a_source_whose_order_may_change_is_not_replayed(settings, tmp_path, unbroken):
    class Shifty(MemorySource):
        repeatable = False

        def read(self, start=None, stop=None):
            assert stop is None
            return super().read(start)

    crash(settings | {"snapshot_interval": "1h"}, 3000)
    run(Shifty(EVENTS), **settings)
    assert written(tmp_path) == unbroken


def test_a_full_disk_at_any_write(settings, tmp_path, unbroken, monkeypatch):
    sync, chance, failures = os.fsync, random.Random(0), 0

    def unreliable(descriptor):
        if chance.random() < 0.06:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", unreliable)
    while failures < 100:
        with suppress(StreamAdError):
            run(MemorySource(EVENTS, 200), **settings)
            break
        failures += 1
        assert not list((tmp_path / "state").rglob("*.unfinished"))
    assert 5 < failures < 100
    assert written(tmp_path) == unbroken


DAMAGE = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[:-10],
    "a flipped bit": lambda data: data[:-5] + bytes([data[-5] ^ 1]) + data[-4:],
    "a changed position": lambda data: data.replace(b'"position": ', b'"position": 1', 1),
    "a newer release": lambda data: data.replace(b"stream-ad 1 ", b"stream-ad 2 ", 1),
}


@pytest.mark.parametrize("kind", ["commit", "snapshot"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(kind, damage, settings, tmp_path, unbroken, caplog):
    crash(settings, 3000)
    newest = checkpoints(settings, kind)[-1]
    newest.write_bytes(DAMAGE[damage](newest.read_bytes()))
    assert 0 < run(MemorySource(EVENTS), **settings).events < 2000
    assert newest.name in caplog.text
    assert written(tmp_path) == unbroken


@pytest.mark.parametrize("kind", ["commit", "snapshot"])
@pytest.mark.parametrize(
    ("damage", "cause"), [("truncated", "is damaged"), ("a newer release", "newer release")]
)
def test_with_no_sound_checkpoint_a_run_refuses(kind, damage, cause, settings, tmp_path):
    crash(settings, 3000)
    before = written(tmp_path)
    for path in checkpoints(settings, kind):
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    with pytest.raises(SnapshotError, match=cause):
        run(MemorySource(EVENTS), **settings)
    assert written(tmp_path) == before


def test_lost_commits_are_no_reason_to_start_afresh(settings):
    crash(settings, 3000)
    for path in checkpoints(settings, "commit"):
        path.unlink()
    with pytest.raises(SnapshotError, match="lost its commit files"):
        run(MemorySource(EVENTS), **settings)


def test_lost_snapshots_are_rebuilt_from_the_input(settings, tmp_path, unbroken):
    crash(settings, 3000)
    for path in checkpoints(settings, "snapshot"):
        path.unlink()
    assert run(MemorySource(EVENTS), **settings).events < 2000
    assert written(tmp_path) == unbroken


def test_old_checkpoints_and_drafts_are_pruned(settings):
    crash(settings, 1000)
    (settings["state"] / "input" / "snapshot-1.abc.unfinished").write_bytes(b"half")
    run(MemorySource(EVENTS, 200), **settings)
    kinds = sorted(path.name.partition("-")[0] for path in (settings["state"] / "input").iterdir())
    assert [kind for kind in kinds if kind != "lock"] == ["commit", "commit", "snapshot", "snapshot"]


@pytest.mark.parametrize(
    "change",
    [{"settled": False}, {"key": ""}, {"every": "2m"}, {"budget": "1/500"}, {"incidents": None}],
)
def test_changed_settings_are_refused_by_name(change, settings, tmp_path):
    crash(settings, 3000)
    before = written(tmp_path)
    with pytest.raises(SettingsError, match=f"other settings: {next(iter(change))} was "):
        run(MemorySource(EVENTS), **settings | change)
    assert written(tmp_path) == before


def test_a_changed_input_is_refused(settings, tmp_path):
    source = tmp_path / "events.csv"
    EVENTS.head(3000).write_csv(source)
    run(source, **settings)
    before = written(tmp_path)
    events(seed=1).write_csv(source)
    with pytest.raises(InputError, match=r"events\.csv"):
        run(source, **settings)
    assert written(tmp_path) == before


def test_state_moves_with_its_outputs(settings, tmp_path, unbroken, monkeypatch):
    relative = settings | {name: path.name for name, path in outputs_in(tmp_path / "old").items()}
    monkeypatch.chdir(tmp_path / "old")
    crash(relative | {"state": "state"}, 3000)
    monkeypatch.chdir(shutil.move(tmp_path / "old", tmp_path / "new"))
    run(MemorySource(EVENTS), **relative | {"state": "state"})
    assert written(tmp_path / "new") == unbroken


@pytest.mark.parametrize("place", ["disk", "url"])
def test_a_second_run_is_turned_away(place, settings, tmp_path, unbroken, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.0)
    if place == "url":
        settings["state"] = f"memory://{uuid.uuid4().hex}"
    started, refused = threading.Event(), threading.Event()

    class Waiting(MemorySource):
        def read(self, start=None, stop=None):
            for chunk in super().read(start, stop):
                yield chunk
                started.set()
                while not refused.wait(0.01):
                    yield chunk._replace(records=chunk.records.clear())

    first = threading.Thread(target=run, args=[Waiting(EVENTS, 1000)], kwargs=settings)
    first.start()
    started.wait()
    try:
        with pytest.raises(SnapshotError, match="another run is using"):
            run(MemorySource(EVENTS), **settings)
    finally:
        refused.set()
        first.join()
    assert written(tmp_path) == unbroken


def test_a_dead_runs_lease_lapses_and_a_lost_one_stops_the_run(settings, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.0)
    settings["state"] = f"memory://{uuid.uuid4().hex}"

    class Rival:
        def observe(self, output=None):
            fsspec.filesystem("memory").pipe(f"{settings['state']}/input/lock", uuid.uuid4().bytes)

    with pytest.raises(SnapshotError, match="another run is using"):
        run(MemorySource(EVENTS, 200), observers=[Rival()], **settings)
    assert run(MemorySource(EVENTS), **settings).events > 4000


def test_no_secret_is_stored(settings, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(connectors, "open_sink", lambda url, settings: MemorySink())
    settings |= {"to": "queue://ann:hunter2@host/a?token=hunter2", "incidents": "https://host/hooks/hunter2"}
    run(MemorySource(EVENTS), **settings)
    stored = b"".join(path.read_bytes() for path in checkpoints(settings, "*"))
    assert b"queue://host/a" in stored
    assert b"hunter2" not in stored
    assert "hunter2" not in caplog.text


def test_history_warm_starts_a_live_source(tmp_path):
    history, live = EVENTS.head(3600), EVENTS.slice(3600, 300)
    run(MemorySource(history), **SCORING, state=tmp_path / "history")
    renamed = live.rename({"time": "timestamp", "host": "server"})
    for warm_start, status in [(None, "warming"), (tmp_path / "history", "ok")]:
        run(
            MemorySource(renamed),
            key="server",
            detector="kcm",
            warm_start=warm_start,
            to=(sink := MemorySink()),
        )
        assert sink.frame["status"][0] == status


@pytest.mark.parametrize(
    ("frame", "change", "cause"),
    [
        (EVENTS.rename({"cpu": "ram"}), {}, "learned cpu .* has ram"),
        (EVENTS, {"every": "2m"}, "every was"),
        (EVENTS, {"warm_start": "nowhere"}, "no snapshot"),
    ],
)
def test_a_warm_start_must_fit(frame, change, cause, tmp_path):
    run(MemorySource(EVENTS.head(300)), **SCORING, state=tmp_path / "history")
    with pytest.raises(SettingsError, match=cause):
        run(MemorySource(frame), **SCORING | {"warm_start": tmp_path / "history"} | change)


def test_a_detector_that_cannot_be_saved_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="cannot be saved"):
        run(MemorySource(EVENTS), detector="river.anomaly.HalfSpaceTrees", state=tmp_path)
