"""A matrix-profile detector on stumpy's incremental API."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np

from stream_ad.detectors.protocol import MAX_SPAN, MISSING, OK, WARMING, Scored
from stream_ad.errors import SettingsError
from stream_ad.state import Layout, State

try:
    import stumpy
except ImportError as error:
    raise SettingsError(
        "detector discord needs stumpy: in stream-ad's folder, pip install '.[discord]'"
    ) from error

WARM_WINDOWS = 4
"""With less history than this, every window is far from its neighbours."""

LINEAR_RANGE = 1e3
"""Deviations beyond which values are compressed. stumpy's running sums never forget an overflow."""

_STUMPY = threading.Lock()


@contextmanager
def _one_thread() -> Iterator[None]:
    """stumpy's parallel loops are too short here to gain, and numba's pool may abort if entered twice."""
    with _STUMPY:
        threads = numba.get_num_threads()
        numba.set_num_threads(1)
        try:
            yield
        finally:
            numba.set_num_threads(threads)


class Discord:
    """Scores the z-normalised distance from the last `window` values to their nearest earlier match.

    The match is sought in the last `history` values. With several fields, the strangest one counts.
    """

    views = 1

    def __init__(self, window: int = 64, history: int = 2048) -> None:
        if not (isinstance(window, int) and 3 <= window <= MAX_SPAN):
            raise ValueError(f"window must be a whole number from 3 to {MAX_SPAN}, not {window!r}")
        if not (isinstance(history, int) and history >= WARM_WINDOWS * window):
            raise ValueError(f"history must be a whole number, at least {WARM_WINDOWS} windows long")
        self.window, self.history = window, history

    @property
    def warm_up(self) -> int:
        return WARM_WINDOWS * self.window

    def layout(self, width: int) -> Layout:
        return {"plugin.profiles": np.dtype((object, (width,)))}

    @_one_thread()
    def advance(
        self, state: State, runs: np.ndarray, values: np.ndarray, gaps: np.ndarray, out: Scored
    ) -> None:
        for slot, start, stop in runs.tolist():
            rows, profiles = slice(start, stop), state["plugin.profiles"][slot]
            distances = np.full_like(values[rows], np.nan)
            for field in range(values.shape[1]):
                profile = profiles[field] = profiles[field] or _Profile(self)
                for row in np.flatnonzero(np.isfinite(values[rows, field])):
                    distances[row, field] = profile.update(values[start + row, field])
            unscored = np.where(np.isfinite(values[rows]).any(axis=1), WARMING, MISSING)
            out.status[rows] = np.where(np.isfinite(distances).any(axis=1), OK, unscored)
            out.blame[rows] = distances = np.nan_to_num(distances, posinf=0)
            out.evidence[rows, 0] = out.score[rows] = distances.max(axis=1)
            out.expected[rows], out.spans[rows] = np.nan, self.window


class _Profile:
    """The matrix profile of one field."""

    def __init__(self, settings: Discord) -> None:
        self.settings = settings
        self.first: list[float] = []
        self.stream: Any = None

    def update(self, value: float) -> float:
        """The distance of the window that `value` ends; NaN while warming up."""
        if self.stream is None:
            self.first.append(value)
            if len(self.first) == self.settings.warm_up:
                self._start()
            return np.nan
        self.stream.update(self._scaled(value))
        return self.stream.left_P_[-1]

    def _start(self) -> None:
        window, history = self.settings.window, self.settings.history
        low, self.centre, high = np.quantile(self.first, [0.05, 0.5, 0.95], method="nearest")
        self.scale = (high - low) or abs(self.centre) or 1.0
        # stumpy keeps the length that it starts with, so the history starts out padded with gaps.
        values = np.r_[np.full(history - len(self.first), np.nan), self._scaled(np.array(self.first))]
        # Only later windows are scored. A blank profile of these saves compiling `stumpy.stump`.
        blank = np.tile([np.inf, -1, -1, -1], (history - window + 1, 1))
        self.stream = stumpy.stumpi(values, window, egress=True, mp=blank)

    def _scaled(self, values: Any) -> Any:
        with np.errstate(over="ignore"):
            deviations = np.nan_to_num((values - self.centre) / self.scale)
        return LINEAR_RANGE * np.arcsinh(deviations / LINEAR_RANGE)
