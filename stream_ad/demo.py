"""A generated stream with known faults, to try stream-ad with no data of one's own."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

START = datetime(2026, 3, 2)
STEP = timedelta(minutes=5)
DAY = 288  # Steps.
DAYS = 21
HOSTS = ("api-1", "api-2", "cache-1", "db-1", "search-1", "web-1", "web-2", "worker-1")


class Fault(NamedTuple):
    host: str
    story: str
    first: int
    steps: int

    @property
    def start(self) -> datetime:
        return START + self.first * STEP

    @property
    def end(self) -> datetime:
        return self.start + self.steps * STEP


SPIKE = Fault("api-1", "a short spike", 11 * DAY + 170, 3)
NOISE = Fault("cache-1", "a burst of jitter", 13 * DAY + 100, 60)
NIGHT_LOAD = Fault("db-1", "daytime load at night", 15 * DAY - 20, 50)
FROZEN = Fault("worker-1", "a frozen gauge", 16 * DAY + 120, 100)
SLOWER = Fault("web-2", "slower ever since a release", 18 * DAY + 130, 3 * DAY - 130)
SILENCE = Fault("search-1", "no data for five hours", 19 * DAY + 60, 60)
FAULTS = (SPIKE, NOISE, NIGHT_LOAD, FROZEN, SLOWER, SILENCE)


def generate(seed: int = 0) -> pl.DataFrame:
    """Three weeks of `time`, `host` and `latency_ms`, with a daily rhythm and the `FAULTS`."""
    random = np.random.default_rng(seed)
    steps = np.arange(DAYS * DAY)
    load = (1 - np.cos(2 * np.pi * steps / DAY)) / 2
    base = dict(zip(HOSTS, random.uniform(40, 160, len(HOSTS)), strict=True))
    latency = {host: 1 + 0.8 * load + random.normal(0, 0.03, len(steps)) for host in HOSTS}

    def during(fault: Fault) -> np.ndarray:
        return latency[fault.host][fault.first : fault.first + fault.steps]

    during(SPIKE)[:] *= 2.2
    during(NOISE)[:] += random.normal(0, 0.25, NOISE.steps)
    during(NIGHT_LOAD)[:] += 0.6
    during(FROZEN)[:] = during(FROZEN)[0]
    during(SLOWER)[:] += 0.7
    during(SILENCE)[:] = np.nan

    times = pl.datetime_range(START, START + DAYS * DAY * STEP, STEP, closed="left", eager=True)
    hosts = [
        pl.DataFrame({"time": times, "host": host, "latency_ms": (base[host] * latency[host]).round(1)})
        for host in HOSTS
    ]
    return pl.concat(hosts).drop_nans().sort("time", maintain_order=True)
