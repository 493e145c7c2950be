"""Limits on one record. They lie far above real use, and keep a stray record from exhausting memory."""

import polars as pl

MAX_RECORD_BYTES = 1 << 20
MAX_FIELDS = 10_000
MAX_DEPTH = 32
MAX_KEY_BYTES = 4096

TOO_LONG = f"longer than the limit of {MAX_RECORD_BYTES >> 20} MiB"
KEY_TOO_LONG = f"the key is longer than the limit of {MAX_KEY_BYTES:,} bytes"
TOO_WIDE = f"more than the limit of {MAX_FIELDS:,} fields"
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"


def shortened(records: pl.Series) -> pl.Series:
    """Records for dead letters: whole, or only the start of one that is past the limit."""
    too_long = (records.str.len_bytes() > MAX_RECORD_BYTES).fill_null(False)
    return records.str.slice(0, 1000).zip_with(too_long, records) if too_long.any() else records
