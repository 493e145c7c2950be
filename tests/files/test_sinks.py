import gzip
import shutil
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from stream_ad_connectors.files import open_sink

from stream_ad.errors import SettingsError, StreamAdError
from stream_ad.settings import Settings
from stream_ad.testing import check_sink

NAMES = ["out.csv", "out.tsv", "out.jsonl", "out.csv.gz", "out.JSONL.GZ", "out.parquet"]


def write(path, *frames, position=None):
    with closing(open_sink(str(path), Settings())) as sink:
        sink.open(position)
        for frame in frames:
            sink.write(frame)
            position = sink.commit()
    return position


@pytest.mark.parametrize("name", NAMES)
def test_the_sink_contract(tmp_path, name):
    path = tmp_path / name
    check_sink(lambda: open_sink(str(path), Settings()), path.read_bytes)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet"])
def test_the_bytes_depend_on_neither_batches_nor_a_crash(tmp_path, name):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"key": rng.integers(0, 500, 300_000), "score": rng.normal(size=300_000).round(2)})
    table = table.with_columns(
        pl.format("a rather long host name {}", "key"), status=pl.lit("ok", pl.Enum(["ok"]))
    )
    write(tmp_path / name, table)
    (tmp_path / "dying").mkdir()
    with closing(open_sink(str(tmp_path / "dying" / name), Settings())) as sink:
        sink.open()
        for part in table[:140_000].iter_slices(9_999):
            sink.write(part)
        position = sink.commit()
        sink.write(table[:50])
        shutil.copytree(tmp_path / "dying", tmp_path / "dead")
    with next((tmp_path / "dead").iterdir()).open("ab") as file:
        file.write(b"half a wri")
    write(tmp_path / "dead" / name, *table[140_000:].iter_slices(33_333), position=position)
    assert (tmp_path / "dead" / name).read_bytes() == (tmp_path / name).read_bytes()
    scan = pl.read_parquet if name.endswith("parquet") else pl.read_csv
    assert scan(tmp_path / name).rows() == table.rows()


def test_text_formats(tmp_path):
    times = [datetime(2024, 1, 2, 3, 4, 5), datetime(2024, 1, 2, 3, 4, 5, 250_000)]
    table = pl.DataFrame({"key": ["007", 'a,"b"'], "time": times, "v": [0.1, None]})
    for name in ("out.csv", "out.jsonl.gz"):
        write(tmp_path / name, table[:1], table[1:])
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "key,time,v",
        "007,2024-01-02 03:04:05,0.1",
        '"a,""b""",2024-01-02 03:04:05.250,',
    ]
    first = gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).splitlines()[0]
    assert first == b'{"key":"007","time":"2024-01-02T03:04:05","v":0.1}'


def test_an_empty_result_has_its_header(tmp_path):
    empty = pl.DataFrame(schema={"key": pl.String, "score": pl.Float64})
    write(tmp_path / "out.csv", empty, empty)
    write(tmp_path / "out.parquet", empty)
    assert (tmp_path / "out.csv").read_text() == "key,score\n"
    assert pl.read_parquet(tmp_path / "out.parquet").schema == empty.schema


def test_keys_and_names_cannot_become_formulas(tmp_path):
    keys = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "\t=1", "a;=1", "-5", "web-1", None]
    write(tmp_path / "out.csv", pl.DataFrame({"key": keys, "=v": -1.5}))
    table = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert table["key"].to_list() == [
        "'=1+1",
        "'+cmd",
        "'-2+3",
        "'@SUM(A1)",
        " '=1",
        "\t'=1",
        "a;'=1",
        *keys[-3:],
    ]
    assert table["'=v"].to_list() == ["-1.5"] * len(keys)


@pytest.mark.parametrize("name", NAMES)
def test_output_that_was_removed_or_replaced_is_refused_and_left_alone(tmp_path, name):
    path = tmp_path / name
    position = write(path, pl.DataFrame({"v": [1, 2, 3]}))
    write(path, pl.DataFrame({"v": [4]}))
    other = path.read_bytes()
    with pytest.raises(StreamAdError, match="no longer holds"):
        write(path, position=position)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (other, [path])
    path.unlink()
    with pytest.raises(StreamAdError, match="no longer holds"):
        write(path, position=position)


def test_a_destination_is_checked_without_being_touched(tmp_path, save):
    kept = save("precious")
    open_sink(str(kept), Settings()).close()
    assert kept.read_text() == "precious"
    with pytest.raises(StreamAdError, match="folder does not exist"):
        open_sink(str(tmp_path / "missing" / "out.csv"), Settings())
    with pytest.raises(SettingsError, match=r"end its name with \.csv"):
        open_sink(str(tmp_path / "out.xlsx"), Settings())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always-full device")
def test_a_full_disk_is_a_clear_error():
    with pytest.raises(StreamAdError, match="cannot write /dev/full: No space left"):
        write("/dev/full", pl.DataFrame({"v": [1]}))
