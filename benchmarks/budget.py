"""False incidents on generated normal streams, against the budget. These figures need no idle machine."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.signal import lfilter

from benchmarks.harness import Result
from stream_ad.alerts import Alerter
from stream_ad.detectors.protocol import Scored
from stream_ad.plugins import build_detector
from stream_ad.state import new_state

STREAMS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "Gaussian": lambda random, n: random.normal(size=n),
    "heavy-tailed": lambda random, n: random.standard_t(3, n),
    "sparse counts": lambda random, n: random.poisson(0.05, n),
    "seasonal": lambda random, n: 5 * np.sin(np.arange(n) * 2 * np.pi / 288) + random.normal(size=n),
    "trending": lambda random, n: 0.01 * np.arange(n) + random.normal(size=n),
    "autocorrelated": lambda random, n: lfilter([1], [1, -0.95], random.normal(size=n)),
}


def budget_spent(
    kind: str, distance: int, keys: int, length: int, detector: str = "fusion", width: int = 1
) -> float:
    """False incidents as a multiple of one per `distance` events, from each key's first event on."""
    random = np.random.default_rng(0)
    values = np.column_stack(
        [np.concatenate([STREAMS[kind](random, length) for _ in range(keys)]) for _ in range(width)]
    ).astype(np.float64)
    runs = np.array([[key, key * length, (key + 1) * length] for key in range(keys)])
    scorer, alerter = build_detector(detector), Alerter(f"1/{distance}")
    state = new_state(scorer.layout(width) | alerter.layout(width), keys)
    scored, alarm = Scored.empty(len(values), width, scorer.views), np.empty(len(values), np.uint8)
    scorer.advance(state, runs, values, np.zeros(len(values), np.int64), scored)
    alerter.advance(state, runs, values, None, scored, alarm)
    return int(alarm.sum()) * distance / len(values)


def measure() -> Iterator[Result]:
    for distance, keys, length in (
        (1000, 200, 1000),
        (1000, 10, 50_000),
        (10_000, 10, 100_000),
        (100_000, 4, 10**6),
    ):
        for kind in STREAMS:
            spent = budget_spent(kind, distance, keys, length)
            found = f"1 in {distance / spent:,.0f}" if spent else "none"
            work = f"False incidents, {kind}, {keys} keys of {length:,} events"
            yield Result(work, found, f"1 in {distance:,}", spent, 2, at_most=True)
