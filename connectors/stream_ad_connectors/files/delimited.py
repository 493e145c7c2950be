"""Lines of CSV to columns of text. Sound lines are split in bulk, however many bad ones lie between."""

import re

import polars as pl

from stream_ad.connector import CAUSE, PLACE, RAW
from stream_ad.decoding import limits
from stream_ad_connectors.files.header import Table, split_line

MAX_RECORD_LINES = 200
"""A quote that is still open after this many lines is a stray one, and spoils only its own line."""
_INSIDE = r'(?:[^"]|"")*'
_TEXT, _BARE = "text", "bare"
"""A record as RFC 4180 would have it, and with a letter in place of each quoted part."""


def split_records(lines: pl.DataFrame, table: Table, quoted: bool, final: bool) -> tuple[pl.DataFrame, int]:
    """Records from `RAW` lines, and how many lines were used: the last may await a closing quote."""
    separator, used = table.separator, len(lines)
    lines = lines.with_columns(pl.lit(None, pl.String).alias(CAUSE), text=RAW, bare=RAW)
    if quoted and len(odd := _needs_care(lines[RAW], separator)):
        lines, used = _join_quoted_lines(lines, odd, separator, final)
        lines = _standardise(lines, separator)
    lines = lines.filter(pl.col(RAW).str.strip_chars_start(f' \t"{separator}') != "")
    lines = _mark_misfits(lines, table)
    return _columns(lines[_TEXT], table).hstack(lines[PLACE, CAUSE, RAW]), used


def _mark_misfits(lines: pl.DataFrame, table: Table) -> pl.DataFrame:
    def width(text: pl.Expr) -> pl.Expr:
        return text.str.count_matches(table.separator, literal=True) + 1

    lines = lines.with_columns(width=width(pl.col(_BARE)))
    too_long = pl.col(RAW).str.len_bytes() > limits.MAX_RECORD_BYTES
    sound = pl.col("width").is_between(table.least, len(table.names)) & ~too_long & pl.col(CAUSE).is_null()
    if lines.select(sound.all()).item():
        return lines
    filled = width(pl.col(_BARE).str.strip_chars_end(f" {table.separator}"))
    misfit = pl.when((pl.col("width") < table.least) | (filled > len(table.names)))
    cause = pl.coalesce(
        pl.when(too_long).then(pl.lit(limits.TOO_LONG)),
        CAUSE,
        misfit.then(pl.format(f"expected {len(table.names)} fields, found {{}}", "width")),
    )
    lines = lines.with_columns(cause.alias(CAUSE), limits.shortened(lines[RAW]))
    return lines.with_columns(pl.when(pl.col(CAUSE).is_null()).then(_TEXT).otherwise(pl.lit('""')))


def _columns(text: pl.Series, table: Table) -> pl.DataFrame:
    # A header of our own keeps polars from taking the first bytes for a compression signature.
    header = table.separator.join(map(str, range(len(table.names))))
    body = pl.concat([pl.Series([header]), text]).str.join("\n")
    cells = pl.read_csv(
        body.cast(pl.Binary).item(), separator=table.separator, infer_schema=False, truncate_ragged_lines=True
    )
    edge = rf'[\n"{table.separator}]'
    if body.str.contains(f"{edge} | {edge}| $").item():
        cells = cells.select(pl.all().str.strip_chars(" "))
    cells = cells.select(pl.when(pl.all() != "").then(pl.all()))
    cells.columns = table.names
    return cells


def _needs_care(lines: pl.Series, separator: str) -> pl.Series:
    """The rows of lines whose quotes do more than wrap a whole, simple field."""
    cell = rf'(?:"[^"{separator}]*"|[^"{separator}]*)'
    return (~lines.str.contains(rf"^{cell}(?:[{separator}]{cell})*$")).arg_true()


def _standardise(lines: pl.DataFrame, separator: str) -> pl.DataFrame:
    """polars needs RFC 4180, so the rare line with a space before a quote, or a 5" disk, is rewritten."""
    rows = _needs_care(lines[RAW], separator)
    text = lines[RAW][rows]
    cell = rf'(?:"{_INSIDE}"|[^"{separator}]*)'
    loose = (~text.str.contains(rf"^{cell}(?:[{separator}]{cell})*$")).arg_true()
    rewritten = [
        separator.join('"' + cell.replace('"', '""') + '"' for cell in split_line(line, separator))
        for line in text[loose]
    ]
    text.scatter(loose, pl.Series(rewritten, dtype=pl.String))
    bare = text.str.replace_all(r'"[^"]*"', "q")
    return lines.with_columns(text=lines[RAW].scatter(rows, text), bare=lines[RAW].scatter(rows, bare))


def _join_quoted_lines(
    lines: pl.DataFrame, odd: pl.Series, separator: str, final: bool
) -> tuple[pl.DataFrame, int]:
    """A quoted field may hold line breaks."""
    mark, text = re.escape(separator), lines[RAW]
    cell = rf'(?: *"{_INSIDE}" *| *(?:[^" {mark}][^{mark}]*)?)'
    openings = odd.filter(text[odd].str.contains(rf'^(?:{cell}{mark})* *"{_INSIDE}$'))
    if openings.is_empty():
        return lines, len(lines)
    # The next line that does not stay inside a quoted field either closes the record, or shows a fault.
    stays = text.str.contains(rf'^(?:{_INSIDE}" *{mark}(?:{cell}{mark})* *")?{_INSIDE}$')
    exits = (~stays).arg_true().append(pl.Series([len(lines)], dtype=odd.dtype))
    ends = exits[exits.search_sorted(openings, side="right")]
    closed = text.extend_constant("", 1)[ends].str.contains(rf'^{_INSIDE}" *(?:{mark}{cell})*$')
    starts, stray = pl.int_range(len(lines), eager=True).to_numpy(writable=True), []
    used, free = len(lines), 0
    for first, last, closes in zip(openings, ends, closed, strict=True):
        is_near = last - first < MAX_RECORD_LINES
        if first < free:
            continue
        if is_near and last == len(lines) and not final:
            used = first
            break
        if is_near and closes:
            starts[first : last + 1], free = first, last + 1
        else:
            stray.append(first)
    lines = lines.with_columns(lines[CAUSE].scatter(stray, "a quote is not closed"), start=starts).head(used)
    if free:
        records = lines.group_by("start", maintain_order=True)
        lines = records.agg(pl.col(RAW).str.join("\n"), pl.col(PLACE, CAUSE).first())
    return lines, used
