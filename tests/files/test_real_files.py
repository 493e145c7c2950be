"""A file as people save it reads as the clean one does, or the message names the doubt."""

import gzip
import re
from datetime import datetime

import polars as pl
import pytest

from stream_ad.errors import InputError, SettingsError
from tests.files.reading import read

CLEAN = """time,host,cpu
2024-01-13 10:00:00,007,12
2024-01-13 10:01:00,7,1234.5
2024-01-14 13:02:00,007,-3.25
"""
EVENTS = [
    ("007", datetime(2024, 1, 13, 10, 0), 12.0),
    ("7", datetime(2024, 1, 13, 10, 1), 1234.5),
    ("007", datetime(2024, 1, 14, 13, 2), -3.25),
]
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";")
JSON_LINES = """{"time": "2024-01-13T10:00:00Z", "host": "007", "cpu": 12}
{"cpu": 1234.5, "host": 7, "time": "2024-01-13T11:01:00+01:00", "tags": ["a"]}

{"time": "2024-01-14T13:02:00Z", "host": "007", "cpu": "-3.25"}"""

VARIANTS = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n \n,,\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "accounting minus": CLEAN.replace("-3.25", "(3.25)"),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": re.sub(r",([^,\n]+)", r', "\1"', CLEAN),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "title": "CPU report, January\n\n" + CLEAN,
    "padded title": "CPU report,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-02-01\nRows,3\n" + CLEAN,
    "group names": "When,What,\n" + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "commented header": "# " + CLEAN,
    "capitals": HEADER.upper() + "".join(ROWS),
    "pandas index": "," + HEADER + "".join(f"{n},{row}" for n, row in enumerate(ROWS)),
    "newest first": HEADER + "".join(reversed(ROWS)),
    "day first": re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", CLEAN),
    "date and time apart": "date," + CLEAN.replace(" ", ","),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines": JSON_LINES,
    "JSON Lines with BOM and CRLF": "\ufeff" + JSON_LINES.replace("\n", "\r\n"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_same_events_as_the_clean_file(save, variant):
    events, rejects, _ = read(save(VARIANTS[variant], "in.txt"), key="host")
    assert (events.rows(), rejects.rows()) == (EVENTS, [])


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("1.5\n2\n", {"value": [1.5, 2]}),
        ("1,5\n2,7\n", {"column_1": [1, 2], "column_2": [5, 7]}),
        ("load\n1,5\n2\n2,25\n", {"load": [1.5, 2, 2.25]}),
        ("load\n1,5\n2,25\n", {"load": [1.5, 2.25]}),
        (",0,1\n0,5,6\n1,7,8\n", {"0": [5, 7], "1": [6, 8]}),
        ("date,101\n2024-01-01,5\n", {"time": [datetime(2024, 1, 1)], "101": [5]}),
        ('"load\n(avg)",b\n1,2\n', {"load (avg)": [1], "b": [2]}),
        ("a,a\n1,2\n", {"a": [1], "a_2": [2]}),
        ("__place,*,^a$\n1,2,3\n", {"__place_": [1], "*_": [2], "^a$_": [3]}),
        ("a,b\n1,\n,2\nNA,3\n", {"a": [1, None, None], "b": [None, 2, 3]}),
        ("a,b\n1,oops\n2,3\n4,5\n", {"a": [2, 4], "b": [3, 5]}),
    ],
)
def test_headers(save, text, columns):
    assert read(save(text)).events.to_dict(as_series=False) == columns


def test_a_named_field_shows_which_row_is_the_header(save):
    assert read(save("What,How much\nhost,load\na,1\n"), key="Host").events.rows() == [("a", 1)]


def test_units_and_totals_are_dead_letters(save):
    events, rejects, _ = read(save(HEADER + "UTC,,%\n" + "".join(ROWS) + "Total,,1243.25\n"), key="host")
    assert events.rows() == EVENTS
    assert rejects["place", "record"].rows() == [(2, "UTC,,%"), (6, "Total,,1243.25")]


@pytest.mark.parametrize(
    ("text", "loads", "totals"),
    [
        ("item,load\na,1\nb,5\nc,2\nTotal,8\n", [1, 5, 2], 1),
        (",load\n,1\n,5\n,2\nGRAND TOTAL:,8\n", [1, 5, 2], 1),
        ("id,load\n1,1\n2,5\nSubtotal,6\n3,2\n4,2\nTotal,10\n", [1, 5, 2, 2], 2),
        ("region,load\nTotal,1\nTotal,5\nTotal,2\n", [1, 5, 2], 0),
        ("item,load\na,1\nTotal Recall,5\nb,2\n", [1, 5, 2], 0),
    ],
)
def test_without_times_a_totals_row_is_known_by_its_label(save, text, loads, totals):
    events, rejects, _ = read(save(text))
    assert (events["load"].to_list(), rejects["cause"].to_list()) == (loads, ["a totals row"] * totals)


@pytest.mark.parametrize(
    ("times", "hosts", "given", "warns"),
    [
        (20, 3, {}, True),
        (20, 3, {"key": "host"}, False),
        (20, 3, {"every": "1m"}, False),
        (60, 3, {}, False),
        (20, 60, {}, False),
        (20, 2, {}, False),
    ],
)
def test_a_forgotten_key_is_named(save, caplog, times, hosts, given, warns):
    rows = (f"{1_800_000_000 + row * times // 60},h{row % hosts},1.5\n" for row in range(60))
    read(save(HEADER + "".join(rows)), **given)
    assert ("add --key host" in caplog.text) == warns


def test_bad_lines_are_dead_letters_with_place_and_cause(save):
    bad = [b"2024-01-13,a\n", b"2024-01-13,a,1,2\n", b'2024-01-13,"a,1\n', b"2024-01-13,a,high\n"]
    bad += [b"soon,a,1\n", b",a,1\n", b"2024-01-13,,1\n", b"2024-01-13,M\xfcnchen,1\n"]
    path = save((HEADER + ROWS[0]).encode() + b"".join(bad) + (ROWS[1] + ROWS[2] * 9).encode())
    events, rejects, _ = read(path, key="host")
    assert events.rows() == EVENTS[:2] + EVENTS[2:] * 9
    assert rejects["origin"].unique().to_list() == [str(path)]
    assert rejects["place", "cause"].rows() == [
        (3, "expected 3 fields, found 2"),
        (4, "expected 3 fields, found 4"),
        (5, "a quote is not closed"),
        (6, "'cpu' is not a number: high"),
        (7, "'time' is not a time: soon"),
        (8, "'time' is missing"),
        (9, "no key in 'host'"),
        (10, "the key is not UTF-8 text"),
    ]


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(
    ("early", "late", "last"),
    [
        ("a;b\n" + "1;2\n" * 3000, "1;2,5\n" * 10 + "1;2\n" * 7, (1, 2)),
        ("a,b\n" + "1,\n" * 3000, "1,2.5\n" * 10 + "1,\n" * 7, (1, None)),
        ('{"a": 1}\n' * 3000, '{"a": 1, "b": 2.5}\n' * 10 + '{"a": 1}\n' * 7, (1, None)),
    ],
    ids=["turns decimal", "empty at first", "appears late"],
)
def test_what_a_field_holds_may_show_late(save, early, late, last):
    events = read(save(early + late, "in.txt")).events
    assert (len(events), events.row(3000), events.row(-1)) == (3017, (1, 2.5), last)


def test_a_stray_record_does_not_add_a_field(save):
    choice = read(save('{"pid": 17}\n' + '{"v": 1}\n' * 3000)).choice
    assert choice.describe() == "time: none; key: none; values: v; not scored: pid"


@pytest.mark.usefixtures("small_chunks")
def test_a_late_date_settles_the_order_of_day_and_month(save):
    text = "date,v\n" + "".join(f"{day:02}/02/2024,1\n" * 50 for day in range(1, 14))
    assert read(save(text)).events["time"][0] == datetime(2024, 2, 1)


def test_several_files_in_natural_order_with_their_own_headers(save, tmp_path):
    save("Load,b\n1,2\n", "day-2.csv")
    save("b;LOAD\n4;3\n", "day-10.csv")
    save("5,6\n", "day-11.csv")
    assert read(tmp_path / "day-*.csv").events.rows() == [(1, 2), (3, 4), (5, 6)]


def test_parquet_with_types_and_nesting(tmp_path):
    times = pl.Series([event[1] for event in EVENTS]).dt.replace_time_zone("UTC")
    table = {
        "when": times.dt.convert_time_zone("Asia/Tokyo"),
        "host": pl.Series(["007", "7", "007"], dtype=pl.Categorical),
    }
    table |= {"cpu": [{"user": event[2]} for event in EVENTS], "tags": [[1], [], None], "up": [True] * 3}
    pl.DataFrame(table).write_parquet(path := tmp_path / "in [1].parquet")
    events, _, choice = read(path, key="host")
    assert (events.rows(), list(choice.values)) == (EVENTS, ["cpu.user"])


def test_a_header_alone_gives_columns_and_no_rows(save):
    assert read(save(HEADER), key="host").events.columns == ["key", "time", "cpu"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n" * 1_000_000, "no header in its first 100 lines"),
        ("date,v\n01/02/2024,1\n02/02/2024,1\n", "--date-order"),
        ('a,b\nx,"1,234"\ny,"2,500"\n', "--decimal"),
        ("a;b\nx;987\n" + "x;1.234\n" * 5, "--decimal"),
        ("date,v\n45304.5,1\n45304.75,1\n", "--time-format excel"),
        ("timestamp,v\nnoon,1\n", "--time-format"),
        ("a,b\nx,y\n", "no numeric field"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-9], "ended before"),
        (b"PAR1 and no more", "as Parquet"),
        ('[\n  {"a": 1}\n]', "one JSON document"),
        ('[{"a": 1}, {"a": 2}]', "one JSON document"),
        ("a" * 3_000_000, "1 MiB"),
        (",".join(["a"] * 10_001) + "\n" + ",".join(["1"] * 10_001), "10,000 fields"),
    ],
    ids=lambda given: given[:16],
)
def test_the_message_names_the_file_and_the_cause(save, content, message):
    with pytest.raises(InputError, match=f"in.csv.*{message}"):
        read(save(content))


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / "*.csv")
    with pytest.raises(InputError, match="is a folder"):
        read(tmp_path)
    with pytest.raises(SettingsError, match=r"^no connector is installed for kafak:// addresses$"):
        read("kafak://ann:secret@host/topic")


def test_an_oversized_line_is_a_short_dead_letter(save):
    events, rejects, _ = read(save("a,b\n1,2\n" + "9" * 3_000_000 + ",1\n3,4\n"))
    assert events.rows() == [(1, 2), (3, 4)]
    assert rejects.drop("origin").rows() == [(3, "longer than the limit of 1 MiB", "9" * 1000)]
