"""Replay a CSV file in bounded memory, with checkpoints, as `stream-ad run` does."""

import tempfile
from pathlib import Path

import polars as pl

import stream_ad
from stream_ad.demo import generate

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    metrics = generate()
    settings = {
        "key": "host",
        "to": folder / "scores.parquet",
        "incidents": folder / "incidents.jsonl",
        "state": folder / "state",
    }

    metrics.head(30_000).write_csv(folder / "metrics.csv")
    print("First run: ", stream_ad.run(folder / "metrics.csv", **settings))

    # The file has grown. The same call reads only what is new, and the models go on from where they were.
    metrics.write_csv(folder / "metrics.csv")
    print("Second run:", stream_ad.run(folder / "metrics.csv", **settings))

    for incident in pl.read_ndjson(folder / "incidents.jsonl").filter(state="open").iter_rows(named=True):
        print(incident["start"], incident["key"], incident["reason"])
