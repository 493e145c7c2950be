"""A report's data from files of scores and incidents, read in batches."""

import glob
from collections.abc import Iterator
from pathlib import Path

import msgspec
import polars as pl

from stream_ad.errors import InputError
from stream_ad.report.points import Columns
from stream_ad.report.recorder import Recorder

_TEXT = {"id", "state", "key", "kind", "fields", "reason"}
_MOMENTS = {"start", "end", "peak"}
_DEFUSED = r"(^\s*|[;\t\r\n]\s*)'([=+\-@])"  # How CSV keeps a key from being a formula.
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_JSON, _PARQUET = (".jsonl", ".ndjson", ".json"), (".parquet", ".pq")
_NO_INCIDENTS = (
    "Only alarms are marked, as the incidents were not given: add --incidents FILE for their spans and kinds."
)


def read(scores: Path, incidents: Path | None, title: str) -> Recorder:
    recorder, nothing = Recorder(title, incidents_from_alarms=incidents is None), pl.DataFrame()
    path = incidents
    try:
        # The incidents go first, so that their close-ups are cut as the scores pass.
        for batch in _batches(incidents) if incidents else ():
            recorder.add(nothing, _typed_incidents(batch))
        path = scores
        for batch in _batches(scores):
            recorder.add(_typed_scores(batch), nothing)
        recorder.catch_up()
    except (InputError, pl.exceptions.PolarsError, msgspec.ValidationError) as error:
        raise InputError(f"cannot read {path}: {str(error).splitlines()[0]}") from None
    if incidents is None:
        recorder.notes.append(_NO_INCIDENTS)
    return recorder


def _batches(path: Path) -> Iterator[pl.DataFrame]:
    """Text formats give text in every column, so that a key such as 007 stays as it is."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in (*_SEPARATORS, *_JSON, *_PARQUET):
        raise InputError("its name must end with .csv, .tsv, .jsonl or .parquet")
    if not path.stat().st_size:
        return
    if suffix in _PARQUET:
        frame = pl.scan_parquet(path, glob=False)
    elif suffix in _JSON:
        pattern = glob.escape(str(path))
        first = pl.scan_ndjson(pattern, infer_schema_length=1).collect_schema()
        frame = pl.scan_ndjson(pattern, schema=dict.fromkeys(first, pl.String))
    else:
        frame = pl.scan_csv(path, separator=_SEPARATORS[suffix], infer_schema=False, glob=False)
        names = pl.Series(frame.collect_schema().names())
        frame = frame.rename(dict(zip(names, names.str.replace_all(_DEFUSED, "$1$2"), strict=True)))
        words = pl.selectors.by_name("key", "fields", "reason", require_all=False)
        frame = frame.with_columns(words.str.replace_all(_DEFUSED, "$1$2"))
    yield from frame.collect_batches()


def _typed_scores(batch: pl.DataFrame) -> pl.DataFrame:
    columns = Columns.of(batch.schema)
    batch = batch.with_columns(
        batch[name].cast(pl.Float64) for name in (*columns.values, *columns.expected, "score", "alarm")
    )
    return batch.with_columns(_moments(batch["time"])) if columns.timed else batch


def _typed_incidents(batch: pl.DataFrame) -> pl.DataFrame:
    if not {"id", "reason", *_MOMENTS} <= set(batch.columns):
        raise InputError("these are not incidents as `stream-ad run --incidents FILE` writes them")
    return batch.with_columns(
        _moments(column) if column.name in _MOMENTS else column.cast(pl.Float64)
        for column in batch
        if column.name not in _TEXT
    )


def _moments(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    if not column.str.contains(":", literal=True).any():
        return column.cast(pl.Int64)
    return column.str.replace("T", " ", literal=True).str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us")
