"""Made-up scores, and reading a page's data back without a browser."""

import base64
import gzip
import json
import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from stream_ad.report import page
from stream_ad.report.recorder import Recorder

START = datetime(2026, 1, 1)
START_X = (START - datetime(1970, 1, 1)).total_seconds() * 1000
MINUTE = 60_000
NOTHING = pl.DataFrame()


def x_of(step):
    return START_X + step * MINUTE


def scores(values, keys=1):
    """The scores of interleaved series, each with an event a minute, where 0 was always expected."""
    step, key = np.divmod(np.arange(len(values)), keys)
    return pl.DataFrame({"key": key, "time": step, "cpu": np.asarray(values, float)}).with_columns(
        key=pl.format("k{}", "key"),
        time=START + pl.duration(minutes="time"),
        cpu=pl.col("cpu").fill_nan(None),
        score=pl.col("cpu").abs().fill_nan(0),
        alarm=pl.lit(0, pl.Int8),
        status=pl.lit("ok"),
        expected_cpu=0.0,
    )


def incident(key, step, score=5.0, state="closed"):
    moment = START + timedelta(minutes=step)
    record = {"id": f"{key}-{step}", "state": state, "key": key, "kind": "spike", "start": moment}
    record |= {"end": moment if state == "closed" else None, "peak": moment, "score": float(score)}
    record |= {"fields": "cpu", "value": 9.0, "expected_low": -3.0, "expected_high": 3.0}
    return pl.DataFrame([record | {"reason": "cpu 9, expected -3 to 3; spike"}]).cast({"end": pl.Datetime})


def cycles(length=1500, names=("a", "b"), fields=("cpu",), spike=1200):
    """Events in which the first series' last field has a spike."""
    random, step = np.random.default_rng(0), np.arange(length)
    frames = []
    for name in names:
        values = {field: 50 + 10 * np.sin(step * np.pi / 25) + random.normal(size=length) for field in fields}
        values[fields[-1]][spike] += 80 * (name == names[0])
        times = np.datetime64(START, "ms") + step * MINUTE
        frames.append(pl.DataFrame({"time": times, "host": name, **values}))
    return pl.concat(frames).sort("time", maintain_order=True)


class Data:
    def __init__(self, html):
        packed = re.search(r'<script id="data" type="text/plain">(.*?)</script>', html)[1]
        self.index, *documents = map(json.loads, gzip.decompress(base64.b64decode(packed)).split(b"\n"))
        self.series = dict(zip(self.index["keys"], documents, strict=True))
        self.notes = " ".join(self.index["notes"])

    @classmethod
    def of(cls, frame, incidents=NOTHING, chunk=None):
        recorder = Recorder("test")
        recorder.add(NOTHING, incidents)
        for part in frame.iter_slices(chunk or max(len(frame), 1)):
            recorder.add(part, NOTHING)
            recorder.catch_up()
        return cls(page.offline(recorder))

    def trace(self, key, field=0):
        document = self.series[key]["score"] if field == "score" else self.series[key]["fields"][field]
        trace = {name: np.array(cells, float) for name, cells in document.items()}
        return trace | {"x": np.cumsum(document["steps"]) / 1000}
