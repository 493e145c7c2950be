"""Any river detector behind the engine's `Scorer` protocol, one Python call after another."""

import copy
import inspect
import math
from typing import Any

import numpy as np

from stream_ad.detectors.protocol import MISSING, OK, WARMING, Scored
from stream_ad.errors import SettingsError
from stream_ad.state import Layout, State


class RiverScorer:
    views = 1
    warm_up = 1

    def __init__(self, name: str, template: Any) -> None:
        self.name, self.template = name, template
        # river's univariate detectors take the value as a target, `y`.
        self.takes_target = "y" in inspect.signature(template.score_one).parameters

    def layout(self, width: int) -> Layout:
        return {"plugin.model": np.dtype(object), "plugin.events": np.dtype(np.int64)}

    def advance(
        self, state: State, runs: np.ndarray, values: np.ndarray, gaps: np.ndarray, out: Scored
    ) -> None:
        models, events = state["plugin.model"], state["plugin.events"]
        for slot, start, stop in runs.tolist():
            if not events[slot]:
                models[slot] = copy.deepcopy(self.template)
            rows = slice(start, stop)
            out.expected[rows], out.blame[rows], out.spans[rows] = np.nan, 0, 1
            for row, event in enumerate(values[rows].tolist(), start):
                x = {str(field): value for field, value in enumerate(event) if math.isfinite(value)}
                out.score[row], out.status[row] = (
                    self._step(models[slot], x, not events[slot]) if x else (0, MISSING)
                )
                events[slot] += bool(x)
            out.evidence[rows, 0] = np.clip(out.score[rows], -1e4, 1e4)

    def _step(self, model: Any, x: dict[str, float], first: bool) -> tuple[float, int]:
        arguments = ({}, *x.values()) if self.takes_target else (x,)
        try:
            score = math.nan if first else float(model.score_one(*arguments))
            model.learn_one(*arguments)
        except Exception as error:
            raise SettingsError(f"detector {self.name} failed: {type(error).__name__}: {error}") from error
        return (score, OK) if math.isfinite(score) else (0.0, WARMING)
