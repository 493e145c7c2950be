import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from stream_ad.errors import SnapshotError
from tests.engine.helpers import MINUTE, engine_for, events, joined, run


@pytest.mark.parametrize("options", [{}, {"lateness": 5 * MINUTE, "settled": True}, {"every": 3 * MINUTE}])
def test_a_key_that_goes_from_engine_to_engine_scores_as_if_it_had_stayed(options):
    random = np.random.default_rng(0)
    times = np.arange(600) // 2 + random.integers(0, 4, 600)  # Out of order, and with ties.
    frame = events(times, random.standard_cauchy(600), key=["a"] * 600)
    options = {**options, "silence": False}
    outputs, snapshot = [], None
    for part in frame.iter_slices(7):
        engine = engine_for(frame, **options)
        engine.process(part[:1].with_columns(key=pl.lit("another")))
        if snapshot:
            engine.take_over("a", snapshot)
        outputs.append(engine.process(part))
        snapshot = engine.hand_over("a")
        assert (engine.counters.warming, engine.counters.open_incidents) == (1, 0)
    engine.take_over("a", snapshot)

    for found, expected in zip(joined([*outputs, engine.finish(["a"])]), run(frame, **options), strict=True):
        assert_frame_equal(found, expected, check_exact=True)


def test_a_key_from_other_settings_or_a_damaged_one_is_refused():
    frame = events([0, 1], key=["a", "a"])
    engine = engine_for(frame)
    engine.process(frame)
    snapshot = engine.hand_over("a")
    with pytest.raises(SnapshotError, match="another detector, settings or release"):
        engine_for(frame, settled=True).take_over("a", snapshot)
    with pytest.raises(SnapshotError, match="damaged"):
        engine_for(frame).take_over("a", snapshot[:-1])
