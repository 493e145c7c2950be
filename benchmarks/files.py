"""Reading, decoding and writing alone, in each format, against Python's `csv` module."""

import csv
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from stream_ad_connectors.files import open_sink, open_source

from benchmarks.harness import Result, best_times, speedup
from stream_ad.decoding import Decoder
from stream_ad.settings import Settings

KEYS = 10_000


def copy(source: Path, destination: Path) -> None:
    settings = Settings(key="host")
    decoder = Decoder(settings)
    with closing(open_sink(str(destination), settings)) as sink:
        sink.open()
        for chunk in open_source([str(source)], settings).read():
            if (events := decoder.decode(chunk).events) is not None:
                sink.write(events)


def copy_with_csv_module(source: Path, destination: Path) -> None:
    with source.open(newline="") as lines, destination.open("w", newline="") as output:
        rows, writer = csv.reader(lines), csv.writer(output)
        writer.writerow(next(rows))
        writer.writerows((datetime.fromisoformat(time), host, float(value)) for time, host, value in rows)


def measure(rows: int = 2_000_000) -> Iterator[Result]:
    row = pl.int_range(rows)
    table = pl.select(
        time=pl.from_epoch(1_700_000_000 + row // KEYS * 60),
        host=pl.format("host-{}", row % KEYS),
        value=np.random.default_rng(0).normal(size=rows).round(4),
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.write_csv(folder / "in.csv", datetime_format="%F %T")
        table.reverse().write_csv(folder / "newest.csv", datetime_format="%F %T")
        table.write_ndjson(folder / "in.jsonl")
        table.write_parquet(folder / "in.parquet")
        jobs = {
            "CSV to CSV": ("in.csv", "out.csv"),
            "Newest-first CSV to CSV": ("newest.csv", "out.csv"),
            "JSON Lines to JSON Lines": ("in.jsonl", "out.jsonl"),
            "Parquet to Parquet": ("in.parquet", "out.parquet"),
        }
        peer, *ours = best_times(
            partial(copy_with_csv_module, folder / "in.csv", folder / "out.csv"),
            *(partial(copy, folder / source, folder / destination) for source, destination in jobs.values()),
        )
    for work, seconds in zip(jobs, ours, strict=True):
        yield speedup(f"{work}, no scoring", seconds, peer, None, rows)
