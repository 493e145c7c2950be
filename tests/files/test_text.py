"""The bulk splitter against Python's `csv`, and against itself on other cuts of the same bytes."""

import csv
import io
import random

import polars as pl
import pytest
from stream_ad_connectors.files.text import Cursor, TextParser

from stream_ad.connector import CAUSE, PLACE, RAW
from stream_ad.settings import Settings

HEAD = b"a,b,c\n1,2,3\n"


def parse(data, cuts=()):
    parser = TextParser("in", Settings(), Cursor())
    edges = [0, *sorted(cuts), len(data)]
    frames = [parser.feed(data[a:b]) for a, b in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    records = pl.concat([*frames, parser.feed(b"", final=True)], how="diagonal")
    assert parser.cursor.offset == len(data)
    return records


@pytest.mark.parametrize("seed", range(10))
def test_reads_what_the_csv_module_writes(seed):
    rng = random.Random(seed)
    rows = [
        [
            f"x{''.join(rng.choices(['a', ',', chr(34), chr(10), ' ', 'é'], k=rng.randrange(5)))}y"
            for _ in "abc"
        ]
        for _ in range(50)
    ]
    text = io.StringIO()
    csv.writer(text, quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])).writerows(rows)
    data = HEAD + text.getvalue().encode()
    records = parse(data, rng.sample(range(len(HEAD), len(data)), 8))
    assert records["a", "b", "c"].rows()[1:] == list(map(tuple, rows))
    assert records[CAUSE].count() == 0


@pytest.mark.parametrize("seed", range(40))
def test_junk_gives_the_same_records_however_it_is_cut(seed):
    rng = random.Random(seed)
    pieces = [
        b"1",
        b"x^",
        b",",
        b",",
        b",",
        b'"',
        b" ",
        b"\n",
        b"\r\n",
        b"\r",
        b"\xff",
        b"\0",
        b"4,5,6\n",
        b"\t",
    ]
    data = HEAD * 60 + b"".join(rng.choices(pieces, k=300))
    whole = parse(data)
    assert whole[PLACE].is_sorted()
    assert parse(data, rng.sample(range(len(HEAD) * 60, len(data)), 6)).equals(whole)


def test_a_stray_quote_spoils_only_its_own_line():
    records = parse(HEAD + b'1,"2,3\n' + b"4,5,6\n" * 300 + b'7,5" disk,9\n')
    assert records.filter(pl.col(CAUSE).is_not_null())[PLACE, RAW].rows() == [(3, '1,"2,3')]
    assert (len(records), records["b"][-1]) == (303, '5" disk')


def test_places_are_line_numbers():
    assert parse(b'Title\n\na,b\n1,"two\nlines"\n\n2,x\n3,y\n')[PLACE].to_list() == [4, 7, 8]
