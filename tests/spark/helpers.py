import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import stream_ad


def metrics(hosts=4, steps=900, seed=0):
    """A reading a minute from each host, with spikes. The last comes too late for its incident to close."""
    random = np.random.default_rng(seed)
    step, host = np.divmod(np.arange(hosts * steps), hosts)
    cpu = 50 + 10 * np.sin(step / 8 + host) + random.normal(size=len(step))
    cpu[(step == steps * 2 // 3 - 1) | (step == steps - 1)] += 300
    time = pl.Series((1_770_000_000 + 60 * step) * 10**6).cast(pl.Datetime("us", "UTC"))
    return pl.DataFrame({"time": time, "host": [f"host-{each}" for each in host], "cpu": cpu.round(3)})


def run(path, **settings):
    """The scores and the incidents of `stream-ad run`."""
    scores, incidents = (path.with_name(f"{name}.parquet") for name in ("run-scores", "run-incidents"))
    stream_ad.run(path, to=scores, incidents=incidents, ignore_silence=True, **settings)
    return pl.read_parquet(scores), pl.read_parquet(incidents)


def collect(frame):
    return pl.DataFrame(frame.toArrow())


def part(together, name):
    return together[name].drop_nulls().struct.unnest()


def assert_same(found, expected):
    """To the last bit. Rows may come in any order, as Spark keeps none."""
    assert len(expected)
    found, expected = (frame.with_columns(pl.col(pl.Datetime).dt.epoch("us")) for frame in (found, expected))
    assert_frame_equal(found.sort(found.columns), expected.sort(expected.columns), check_exact=True)
