"""Fusion: KCM on several views of each field, SAND, and KCM on the whole row, as one score."""

import math
from typing import Any

import numpy as np

from stream_ad.detectors import reservoir
from stream_ad.detectors.base import KNEE, Detector, status_of
from stream_ad.detectors.field import FIELD, WORK, assess_field, is_flag, learn_field, verdicts_for
from stream_ad.detectors.forecast import expect
from stream_ad.detectors.history import skip
from stream_ad.detectors.protocol import ASSESS, LEARN, MAX_SPAN, MISSING, OK, Scored
from stream_ad.detectors.reservoir import Reservoir, assess_row, learn_row
from stream_ad.detectors.views import ROWS, VIEW, View, specs_of
from stream_ad.kernels.features import BENDING, ENVELOPE, LEVEL, ROUGHNESS, SHAPE
from stream_ad.kernels.jit import kernel
from stream_ad.kernels.scaling import soften, tame
from stream_ad.state import Layout, State, zeros

VIEWS = (
    View(LEVEL, 4, 4, settled=0.25, causal=1.0),
    View(SHAPE, 16, 16, settled=1.0, causal=1.0),
    View(SHAPE, 32, 16, settled=1.5, causal=1.0),
    View(SHAPE, 64, 16, settled=2.0, causal=1.0, rare=False),
    View(BENDING, 64, 8, settled=0.5, causal=1.0),
    View(ENVELOPE, 128, 8, settled=0.5, causal=1.0),
    View(ROUGHNESS, 256, 8, settled=1.5, causal=0.5),
    View(LEVEL, 0, 16, settled=0.25, causal=0.25),
)
SAND_WEIGHTS, ROW_WEIGHTS = (0.5, 0.25), (1.0, 1.0)  # settled, causal

_WARM_UP = 128  # by now the views of up to 16 events have settled
_FLAG_TRUST = 0.25  # a field of two values says little beside richer ones
_YOUTH = 1000  # events at which a series' settled scores count half: to the young, much is new
_ROW_HORIZON = 4096


class Fusion(Detector):
    """The default detector: spikes, level shifts, odd shapes, noise and flat stretches, with no settings.

    Each field is seen through several windows of its recent past, each compared by KCM with a reservoir
    of earlier ones, and by SAND with the field's usual shapes. With several fields, KCM also judges the
    whole row. The score is a weighted mean of all these, each in deviations above its own usual.

    Examples
    --------
    >>> import numpy as np
    >>> from stream_ad import Fusion
    >>> values = np.sin(np.arange(3000) * 2 * np.pi / 50) + np.random.default_rng(0).normal(0, 0.05, 3000)
    >>> model = Fusion()
    >>> scores = model.update_many(values)
    >>> model.score_one({0: 0.0}) < 2 < model.score_one({0: 0.9})
    True
    >>> round(abs(model.expected_one({0: 0.9})[0]), 1)
    0.0

    """

    warm_up = _WARM_UP
    _specs = specs_of(VIEWS)
    _weights = np.array([*((view.settled, view.causal) for view in VIEWS), SAND_WEIGHTS, ROW_WEIGHTS])
    views = len(_weights)

    def __init__(self) -> None:
        super().__init__()

    def layout(self, width: int) -> Layout:
        row_count = int((self._specs["features"] + 1).sum())
        return {
            "seen": np.dtype(np.int64),
            "fields": np.dtype((FIELD, (width,))),
            "views": np.dtype((VIEW, (width, len(self._specs)))),
            "view_rows": np.dtype((np.float32, (width, row_count, ROWS))),
            **reservoir.layout(width, ROWS),
        }

    def _loop(self, state: State, width: int) -> tuple[Any, tuple[Any, ...]]:
        arrays = tuple(state[name] for name in self.layout(width))
        scratch = (
            zeros(1, WORK),
            *verdicts_for(width, len(self._specs)),
            *reservoir.scratch(width, ROWS),
            np.empty(width),
        )
        return _advance, (arrays, scratch, self._specs, self._weights / self._weights[:-1].sum(axis=0))


@kernel
def _pool(
    fields: np.ndarray,
    verdicts: np.ndarray,
    shape_verdicts: np.ndarray,
    weights: np.ndarray,
    row: np.ndarray,
    out: Scored,
    t: int,
) -> None:
    """Fill the event's evidence with each view's verdict over all fields, and its blame with each field's.

    Signed squares let one strange field show among many, and many slightly strange ones add up.
    """
    sand, known = verdicts.shape[1], _known(fields)
    evidence, spans, worst = out.evidence[t], out.spans[t], -np.inf
    for v in range(sand + 1):
        evidence[v] = 0
    for j in range(len(fields)):
        trust, blame = _FLAG_TRUST if known > 1 and is_flag(fields[j], row[j]) else 1.0, 0.0
        for v in range(sand + 1):
            z = trust * soften(verdicts[j, v].z if v < sand else shape_verdicts[j].z, KNEE)
            evidence[v] += z * abs(z)
            blame += weights[v, 1] * z
        out.blame[t, j] = max(blame, 0.0)
        if blame > worst:
            worst, spans[sand - 1], spans[sand] = (
                blame,
                min(max(fields[j].rhythm, 1), MAX_SPAN),
                max(fields[j].shapes.window, 1),
            )
    share = 1 / math.sqrt(max(known, 1))
    for v in range(sand + 1):
        evidence[v] = math.copysign(math.sqrt(abs(evidence[v]) * share), evidence[v])


@kernel
def _known(fields: np.ndarray) -> int:
    count = 0
    for j in range(len(fields)):
        count += fields[j].history.count > 0
    return count


@kernel
def _rich_values(fields: np.ndarray, row: np.ndarray, out: np.ndarray) -> int:
    """Copy the row without its flags, whose every new combination would look strange; count the rest."""
    count = 0
    for j in range(len(fields)):
        out[j] = row[j] if fields[j].varied else np.nan
        count += math.isfinite(out[j])
    return count


@kernel
def _advance(
    state: tuple[np.ndarray, ...],
    scratch: tuple[np.ndarray, ...],
    specs: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    values: np.ndarray,
    gaps: np.ndarray,
    out: Scored,
    mode: int,
) -> None:
    works, verdicts, shape_verdicts, row_work, spare, rich = scratch
    seen, work, joint = state[0], works[0], len(weights) - 1
    for run in range(len(runs)):
        slot = runs[run, 0]
        fields, views, rows = state[1][slot], state[2][slot], state[3][slot]
        together = Reservoir(state[4][slot], state[5][slot], state[6][slot], state[7][slot])
        for t in range(runs[run, 1], runs[run, 2]):
            row = values[t]
            several = _rich_values(fields, row, rich) > 1
            if mode & ASSESS:
                for j, field in enumerate(fields):
                    skip(field.history, gaps[t])
                    out.expected[t, j] = expect(field.forecast, field.history)
                    assess_field(
                        field, views[j], rows[j], specs, tame(row[j]), work, verdicts[j], shape_verdicts[j]
                    )
                for v in range(len(weights)):
                    out.spans[t, v] = max(specs[v].span, 1) if v < len(specs) else 1
                _pool(fields, verdicts, shape_verdicts, weights, row, out, t)
                spare[0] = assess_row(together, rich, row_work) if several else 0.0
                out.evidence[t, joint] = soften(spare[0], KNEE)
                out.status[t] = status_of(row, seen[slot], np.int64(_WARM_UP))
                ready, score, maturity = out.status[t] == OK, 0.0, seen[slot] / (seen[slot] + _YOUTH)
                for v in range(len(weights)):
                    score += weights[v, 1] * out.evidence[t, v]
                    out.evidence[t, v] *= weights[v, 0] * maturity * ready
                out.score[t] = score if ready else 0.0
            if mode & LEARN:
                seen[slot] += out.status[t] != MISSING
                if several:
                    learn_row(together, rich, spare[0], np.int64(_ROW_HORIZON), np.int64(0), row_work, spare)
                for j, field in enumerate(fields):
                    learn_field(
                        field, views[j], rows[j], specs, tame(row[j]), work, verdicts[j], shape_verdicts[j]
                    )
