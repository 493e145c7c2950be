import gzip
import json
import random
import time
from datetime import datetime, timedelta

import polars as pl
import pytest
from stream_ad_connectors.files import open_source

from stream_ad.errors import InputError, SettingsError
from stream_ad.settings import Settings
from stream_ad.testing import check_source
from tests.files.reading import decode, read

pytestmark = pytest.mark.usefixtures("small_chunks")

TIMES = [datetime(2024, 1, 1) + timedelta(minutes=n // 4) for n in range(160)]
TABLE = pl.DataFrame({"time": TIMES, "host": ["a", "b"] * 80, "v": map(float, range(160))})


def source(*paths, **given):
    return open_source(list(map(str, paths)), Settings(**given))


def positions(*paths, **given):
    return [json.loads(json.dumps(chunk.position)) for chunk in source(*paths, **given).read()]


def test_a_newest_first_file_is_the_oldest_first_one_even_where_times_repeat(save):
    assert (
        read(save(TABLE.reverse().write_csv()), key="host").events.rows() == TABLE["host", "time", "v"].rows()
    )


def test_shuffled_rows_are_sorted_and_their_dead_letters_keep_their_place(save):
    header, *lines = TABLE.write_csv().splitlines(keepends=True)
    lines += ["soon,a,1\n", "2024-01-01 00:10,a,high\n", "short\n"]
    random.Random(0).shuffle(lines)
    path = save(header + "".join(lines))
    events, rejects, _ = read(path, key="host")
    assert events["time"].to_list() == TIMES
    assert sorted(events["v"]) == TABLE["v"].to_list()
    assert [lines[place - 2] for place in rejects["place"]] == [text + "\n" for text in rejects["record"]]
    assert rejects["origin"].to_list() == [str(path)] * 3


def test_a_file_sorted_by_key_and_then_time_is_left_as_it_is(save):
    table = TABLE.sort("host", "v")
    assert read(save(table.write_csv()), key="host").events["v"].equals(table["v"])


def test_files_given_in_the_wrong_order_are_sorted(save):
    paths = save(TABLE[80:].write_csv(), "a.csv"), save(TABLE[:80].write_ndjson(), "b.jsonl")
    assert read(*paths).events["v"].equals(TABLE["v"])


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("every", ["5m", "30m", "1h"])
@pytest.mark.parametrize("day", [datetime(2024, 10, 26, 22), datetime(2024, 3, 30, 22)])
def test_a_daylight_saving_change(save, day, every, newest_first):
    utc = pl.datetime_range(day, day + timedelta(hours=6), every, time_zone="UTC", eager=True)
    table = utc.to_frame("utc").join(
        pl.DataFrame({"host": ["a", "b"]}), how="cross", maintain_order="left_right"
    )
    local = pl.col("utc").dt.convert_time_zone("Europe/Paris").dt.replace_time_zone(None)
    saved = table.select("host", time=local, v=pl.int_range(pl.len()))
    path = save((saved.reverse() if newest_first else saved).write_csv())
    events = read(path, key="host", time_zone="Europe/Paris").events
    assert events["time"].to_list() == table["utc"].dt.replace_time_zone(None).to_list()
    assert events["v"].to_list() == list(range(len(table)))
    assert len(read(path, key="host").events) == len(table)


@pytest.mark.parametrize("kind", ["csv", "gzip", "jsonl", "parquet", "several", "sorted"])
def test_the_source_contract(save, tmp_path, kind):
    TABLE.write_parquet(tmp_path / "in.parquet")
    text = TABLE.write_csv() + "bad\n"
    paths = {
        "csv": [save(text)],
        "gzip": [save(gzip.compress(text.encode()), "in.csv.gz")],
        "jsonl": [save(TABLE.write_ndjson(), "in.jsonl")],
        "parquet": [tmp_path / "in.parquet"],
        "several": [save(TABLE[:70].write_csv(), "a.csv"), save(TABLE[70:].write_csv(), "b.csv")],
        "sorted": [save(TABLE.reverse().write_csv(), "newest.csv")],
    }[kind]
    assert len({position["rows"] for position in positions(*paths)}) > 3
    check_source(lambda: source(*paths))


@pytest.mark.parametrize("table", [TABLE, TABLE.reverse()], ids=["in order", "sorted"])
@pytest.mark.parametrize("change", [lambda text: text.replace("a,0.0", "a,9.0"), lambda text: text[:900]])
def test_changed_input_is_refused(save, table, change):
    path = save(table.write_csv())
    position = positions(path)[-1]
    save(change(table.write_csv()))
    with pytest.raises(InputError, match=r"in\.csv has changed"):
        list(source(path).read(position))


def test_a_changed_earlier_file_or_parquet_file_is_refused(save, tmp_path):
    first, last = save(TABLE[:70].write_csv()), tmp_path / "in.parquet"
    TABLE[70:].write_parquet(last)
    position = positions(first, last)[-1]
    TABLE[71:].write_parquet(last)
    with pytest.raises(InputError, match=r"in\.parquet has changed"):
        list(source(first, last).read(position))
    save(TABLE[:71].write_csv())
    with pytest.raises(InputError, match="the input has changed"):
        list(source(first, last).read(position))


def test_a_file_may_grow_between_runs_but_its_last_number_may_not(save):
    path = save("v\n1\n2")
    position = positions(path)[-1]
    save("v\n1\n2\n3\n")
    assert [row for chunk in source(path).read(position) for row in chunk.records["v", "__place"].rows()] == [
        ("3", 4)
    ]
    save("v\n1\n25\n")
    with pytest.raises(InputError, match="has changed"):
        list(source(path).read(position))


def test_speed_holds_each_event_until_it_is_due_and_resumes_in_mid_chunk(save, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: now.__setitem__(0, now[0] + seconds))
    path = save(TABLE.write_csv())
    chunks = [(now[0], chunk) for chunk in source(path, speed=600).read() if len(chunk.records)]
    seconds = [moment for moment, chunk in chunks for _ in range(len(chunk.records))]
    assert seconds == pytest.approx([n // 4 / 10 for n in range(160)], abs=0.011)
    assert all(abs(chunk.progress - chunk.position["rows"] / 160) < 0.03 for _, chunk in chunks)
    early, late = chunks[2][1].position, chunks[20][1].position
    between = decode(source(path).read(early, late), Settings()).events["v"]
    assert between.equals(TABLE["v"][early["rows"] : late["rows"]])
    assert decode(source(path).read(late), Settings()).events["v"].equals(TABLE["v"][late["rows"] :])


def test_speed_needs_a_time(save):
    with pytest.raises(SettingsError, match="needs a time field"):
        read(save("v\n1\n"), speed=2)
