"""Where a table starts, what separates its fields, and what they are called."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from stream_ad.decoding.choice import is_time_name
from stream_ad.decoding.messages import column_name

HEAD_LINES = 100
"""How far down the header may be."""
_SEPARATORS = "\t;|,"  # On a tie the first wins, as a comma may also be a decimal mark.
_DATUM = re.compile(
    r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?%?|nan|-?inf"  # A number.
    r"|\d+[-/.:]\d+[-/.:]\d.*|\d\d?:\d\d|\d{4}-\d\d|\d{8}T\d.*"  # A date or a time of day.
    r"|([a-z]+,? )?(\d+[-/ ][a-z]{3,9}[-/ ]\d|[a-z]{3,9} \d+,? \d{4}).*",
    re.IGNORECASE,
)


class Table(NamedTuple):
    separator: str
    names: list[str]
    least: int
    """How many fields a row needs: a header's unnamed last columns are optional."""


def split_line(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return [line]


def find_table(
    lines: list[str], complete: bool, like: Table | None, named: set[str]
) -> tuple[Table, int] | None:
    """The table and the number of lines above its data, or None if that takes more lines to tell.

    Names are spelled as in `like`, an earlier file's table, and come from it if there is no header.
    `named` has the fields that the user expects.
    """
    splits = {mark: _split_lines(lines, mark) for mark in _SEPARATORS}
    if not all(splits.values()):
        return None
    support = {mark: _support(list(splits[mark].values())) for mark in splits}
    separator = max(support, key=support.__getitem__)
    spans, rows = list(splits[separator]), list(splits[separator].values())
    start = _first_data_row(rows)
    if start is None and not complete:
        return None
    if start == 0:
        width = len(rows[0])
        if like and like.least <= width <= len(like.names):
            return like._replace(separator=separator), spans[0].start
        return Table(separator, _names(["value"] if width == 1 else [""] * width, None), width), spans[
            0
        ].start
    width, wanted = len(rows[start or 0]), {name.casefold() for name in named}

    def likeness(row: int) -> tuple[int, bool, bool]:
        """Titles, group names and units have fewer different cells than the names do."""
        cells = set(rows[row]) - {""}
        is_known = any(is_time_name(cell) or cell.casefold() in wanted for cell in cells)
        after_gap = row > 0 and spans[row].start > spans[row - 1].stop
        return min(len(cells), width) + (len(rows[row]) >= width), is_known, after_gap

    header = max(range(start or 1), key=likeness)
    cells = rows[header]
    cells[0] = cells[0].removeprefix("# ")
    least = max(n for n, cell in enumerate(cells, start=1) if cell or n == 1)
    return Table(separator, _names(cells, like), least), spans[header].stop


def _split_lines(lines: list[str], separator: str) -> dict[range, list[str]]:
    """Each row that says something, under the lines that it spans."""
    rows, span = {}, range(0)
    while span.stop < len(lines):
        reader = csv.reader(lines[span.stop :], delimiter=separator, skipinitialspace=True, strict=True)
        try:
            next(reader)
            span = range(span.stop, span.stop + reader.line_num)
        except csv.Error:
            span = range(span.stop, span.stop + 1)
        text = " ".join(lines[span.start : span.stop])
        if text.strip(_SEPARATORS + ' "') and not text.startswith(("```", "sep=")):
            rows[span] = split_line(text, separator)
    return rows


def _support(rows: list[list[str]]) -> int:
    """How well the rows agree on a number of fields."""
    width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    fitting = [row for row in rows if len(row) >= width - 1 and len(row) > 1]
    # Under a single name, 1,5 is one number rather than two.
    if width == 1 or (len(rows[0]) == 1 and all(_DATUM.fullmatch(",".join(row)) for row in rows[1:])):
        return 0
    return len(fitting) + sum(len(row) == width for row in fitting)


def _first_data_row(rows: list[list[str]]) -> int | None:
    """The first of two rows running that have numbers and dates where the last rows have them."""
    body = rows[len(rows) // 2 :]
    width = Counter(map(len, body)).most_common(1)[0][0]
    body = [row for row in body if len(row) == width]
    filled = [[row[n] for row in body if row[n]] for n in range(width)]
    columns = [n for n in range(width) if 0 < len(filled[n]) <= 2 * sum(map(_is_datum, filled[n]))]

    def is_data(row: list[str]) -> bool:
        cells = [row[n] for n in columns if row[n]] if len(row) >= width else []
        return bool(cells) and all(map(_is_datum, cells))

    data = [*map(is_data, rows), True]
    # pandas numbers the columns that have no names.
    numbered = [cell for cell in rows[0] if cell]
    data[0] &= not (len(rows[0]) > 1 and numbered == [str(n) for n in range(len(numbered))] and len(rows) > 1)
    start = next((n for n in range(len(rows)) if data[n] and data[n + 1]), None)
    # A bad second row must not turn the first into a header.
    return 0 if data[0] and start and not any(map(_is_names, rows[1:start])) else start


def _is_datum(cell: str) -> bool:
    return len(cell) < 100 and bool(_DATUM.fullmatch(cell))


def _is_names(row: list[str]) -> bool:
    return len(row) > 1 and not any(map(_is_datum, row))


def _names(cells: list[str], like: Table | None) -> list[str]:
    spelling = {name.casefold(): name for name in like.names} if like else {}
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, start=1):
        # pandas and R write their row index under an empty name.
        name = column_name(cell) or ("Unnamed: 0" if number == 1 and any(cells) else f"column_{number}")
        if like and name not in like.names:
            name = spelling.get(name.casefold(), name)
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)
