"""Lines of CSV to columns of text. Sound lines are split in bulk, however many bad ones lie between."""

import re

import polars as pl

from stream_ad.connector import CAUSE, PLACE, RAW
from stream_ad.decoding import limits
from stream_ad_connectors.files.header import Table, split_line

MAX_RECORD_LINES = 200
"""A quote that is still open after this many lines is a stray one, and spoils only its own line."""
_INSIDE = r'(?:[^"]|"")*'


def split_records(lines: pl.DataFrame, table: Table, final: bool) -> tuple[pl.DataFrame, int]:
    """Records from `RAW` lines, and how many lines were used: the last may await a closing quote."""
    separator, used = table.separator, len(lines)
    lines = lines.with_columns(pl.lit(None, pl.String).alias(CAUSE))
    quoted = lines[RAW].str.contains('"', literal=True).any()
    if quoted:
        lines, used = _join_quoted_lines(lines, separator, final)
    lines = lines.filter(pl.col(RAW).str.strip_chars_start(f' \t"{separator}') != "")
    text = _standard_quoting(lines[RAW], separator) if quoted else lines[RAW]
    bare = text.str.replace_all(r'"[^"]*"', "q") if quoted else text
    width = pl.col("bare").str.count_matches(separator, literal=True) + 1
    filled = (
        pl.col("bare").str.strip_chars_end(f" {separator}").str.count_matches(separator, literal=True) + 1
    )
    lines = lines.with_columns(text=text, bare=bare).with_columns(width=width)
    sound = pl.col("width").is_between(table.least, len(table.names))
    too_long = pl.col(RAW).str.len_bytes() > limits.MAX_RECORD_BYTES
    if not lines.select((sound & ~too_long & pl.col(CAUSE).is_null()).all()).item():
        misfit = (pl.col("width") < table.least) | (filled > len(table.names))
        cause = pl.when(misfit).then(pl.format(f"expected {len(table.names)} fields, found {{}}", "width"))
        lines = lines.with_columns(
            pl.coalesce(pl.when(too_long).then(pl.lit(limits.TOO_LONG)), CAUSE, cause).alias(CAUSE),
            limits.shortened(lines[RAW]),
        ).with_columns(text=pl.when(pl.col(CAUSE).is_null()).then("text").otherwise(pl.lit('""')))
    return _columns(lines["text"], table).hstack(lines[PLACE, CAUSE, RAW]), used


def _columns(text: pl.Series, table: Table) -> pl.DataFrame:
    # A header of our own keeps polars from taking the first bytes for a compression signature.
    numbers = [str(n) for n in range(len(table.names))]
    body = pl.concat([pl.Series([table.separator.join(numbers)]), text]).str.join("\n").cast(pl.Binary).item()
    cells = pl.read_csv(body, separator=table.separator, infer_schema=False, truncate_ragged_lines=True)
    cells = cells.select(pl.all().str.strip_chars()).select(pl.when(pl.all() != "").then(pl.all()))
    cells.columns = table.names
    return cells


def _standard_quoting(lines: pl.Series, separator: str) -> pl.Series:
    """polars needs RFC 4180, so the odd line with a space before a quote, or a 5" disk, is rewritten."""
    mark = re.escape(separator)
    cell = rf'(?:"{_INSIDE}"|[^"{mark}]*)'
    odd = (~lines.str.contains(rf"^{cell}(?:{mark}{cell})*$")).arg_true()
    rewritten = [
        separator.join('"' + cell.replace('"', '""') + '"' for cell in split_line(line, separator))
        for line in lines[odd]
    ]
    return lines.clone().scatter(odd, rewritten) if rewritten else lines


def _join_quoted_lines(lines: pl.DataFrame, separator: str, final: bool) -> tuple[pl.DataFrame, int]:
    """A quoted field may hold line breaks."""
    mark = re.escape(separator)
    cell = rf'(?: *"{_INSIDE}" *| *(?:[^" {mark}][^{mark}]*)?)'
    text = lines[RAW]
    openings = text.str.contains(rf'^(?:{cell}{mark})* *"{_INSIDE}$').arg_true()
    if openings.is_empty():
        return lines, len(lines)
    # What each line would do if it began inside a quoted field.
    closes = text.str.contains(rf'^{_INSIDE}" *(?:{mark}{cell})*$')
    stays = text.str.contains(rf'^(?:{_INSIDE}" *{mark}(?:{cell}{mark})* *")?{_INSIDE}$')
    rows = pl.int_range(len(lines), eager=True)
    ends = rows.set(stays, None).backward_fill().shift(-1).fill_null(len(lines))
    starts, stray = rows.to_numpy().copy(), []
    used, free = len(lines), 0
    for first, last in zip(openings, ends[openings], strict=True):
        if first < free:
            continue
        if last - first < MAX_RECORD_LINES and last == len(lines) and not final:
            used = first
            break
        if last - first < MAX_RECORD_LINES and last < len(lines) and closes[last]:
            starts[first : last + 1], free = first, last + 1
        else:
            stray.append(first)
    lines = lines.with_columns(lines[CAUSE].scatter(stray, "a quote is not closed"), start=starts).head(used)
    joined = lines.group_by("start", maintain_order=True).agg(
        pl.col(RAW).str.join("\n"), pl.col(PLACE, CAUSE).first()
    )
    return joined.drop("start"), used
