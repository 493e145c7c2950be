"""100 million events with drift and key churn, under a memory budget: nothing may grow or slow."""

import resource
import time
from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.engine import CHUNK, FIELDS
from benchmarks.harness import Result
from stream_ad import Fusion
from stream_ad.alerts import Alerter
from stream_ad.engine import Engine, Options
from stream_ad.pipeline.cold import ColdKeys

EVENTS = 100_000_000
LIVE_KEYS = 200
LIFETIME = 20_000  # events of a key, after which a new one takes its place; one key stays throughout
MEMORY = 64 << 20  # room for about twice the live keys


def chunk(first: int) -> pl.DataFrame:
    step, place = np.divmod(np.arange(first, first + CHUNK), LIVE_KEYS)
    generation = (step + place * LIFETIME // LIVE_KEYS) // LIFETIME * (place > 0)
    noise = np.random.default_rng(first).normal(0, 0.1, CHUNK)
    value = 1e6 + step / 1000 + (2 + np.sin(step / 50_000)) * np.sin(2 * np.pi * step / 60 + place) + noise
    keys = pl.Series(generation * LIVE_KEYS + place).cast(pl.String)
    return pl.DataFrame({"key": keys, "time": pl.Series(step * 60 * 10**9).cast(FIELDS.time), "value": value})


def measure(events: int = EVENTS) -> Iterator[Result]:
    engine = Engine(Fusion(), Alerter(), FIELDS, Options(memory=MEMORY, threads=1), ColdKeys(None))
    seconds, peaks, survivor = [], [], []
    for first in range(0, events, CHUNK):
        frame, start = chunk(first), time.process_time()
        scores = engine.process(frame).scores
        seconds.append(time.process_time() - start)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
        survivor.append(scores.filter(key="0").select("value", "score").to_numpy())

    tenth, work = len(seconds) // 10, f"Soak, {engine.counters.evictions:,} keys evicted: last tenth; second"
    early, late = (np.median(part) / CHUNK * 1e6 for part in (seconds[tenth : 2 * tenth], seconds[-tenth:]))
    yield Result(f"{work}: time per event", f"{late:.2f} µs", f"{early:.2f} µs", late / early, 1.1, True)
    early, late = peaks[2 * tenth], peaks[-1]
    yield Result(f"{work}: peak memory", f"{late:.0f} MiB", f"{early:.0f} MiB", late / early, 1.1, True)

    values, scores = np.concatenate(survivor).T
    error = np.abs(scores - Fusion().update_many(values)).max()
    yield Result(
        "Soak: the oldest key's scores against a lone detector's", f"off by {error:g}", "", error, 0, True
    )
    last = len(values) // 10
    old, fresh = scores[-last // 2 :].std(), Fusion().update_many(values[-last:])[-last // 2 :].std()
    yield Result(
        "Soak: their spread at the end; a fresh model's", f"{old:.3f}", f"{fresh:.3f}", old / fresh, 1.1, True
    )
