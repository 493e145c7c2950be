"""Frames to the bytes of CSV and JSON Lines."""

import io

import polars as pl

_FORMULA = r"(^\s*|[;\t\r\n]\s*)([=+\-@])"
"""What a spreadsheet would run, even one that splits cells at semicolons or tabs."""


def encode(records: pl.DataFrame, format: str, header: bool) -> bytes:
    buffer = io.BytesIO()
    if format == "jsonl":
        records.with_columns(pl.selectors.datetime().dt.to_string("%Y-%m-%dT%H:%M:%S%.f")).write_ndjson(
            buffer
        )
        return buffer.getvalue()
    separator = "\t" if format == "tsv" else ","
    if header:
        names = _defused(pl.Series(records.columns)).to_frame().transpose()
        names.write_csv(buffer, include_header=False, separator=separator)
    records = records.with_columns(_defused(column) for column in records if column.dtype == pl.String)
    records.write_csv(
        buffer, include_header=False, separator=separator, datetime_format="%Y-%m-%d %H:%M:%S%.f"
    )
    return buffer.getvalue()


def _defused(text: pl.Series) -> pl.Series:
    """An apostrophe makes a cell text. A plain number such as -5 is harmless as it is."""
    if not text.str.contains(_FORMULA).any():
        return text
    is_number = text.str.contains(r"^[+-]?\d+(\.\d+)?$").fill_null(True)
    return text.zip_with(is_number, text.str.replace_all(_FORMULA, "${1}'${2}"))
