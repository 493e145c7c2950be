"""Fusion: KCM on several views of each field, SAND, and KCM on the whole row, as one score."""

import math
from typing import Any

import numpy as np

from stream_ad.detectors import reservoir
from stream_ad.detectors.base import KNEE, Detector, status_of
from stream_ad.detectors.field import FIELD, WORK, assess_field, is_flag, learn_field, verdict_dtype
from stream_ad.detectors.history import skip
from stream_ad.detectors.protocol import ASSESS, LEARN, MAX_SPAN, MISSING, OK, Scored
from stream_ad.detectors.reservoir import Reservoir, assess_row, learn_row
from stream_ad.detectors.views import ROWS, VIEW, View, specs_of
from stream_ad.kernels.features import BENDING, ENVELOPE, LEVEL, ROUGHNESS, SHAPE
from stream_ad.kernels.jit import Record, kernel
from stream_ad.kernels.scaling import soften, tame
from stream_ad.state import Layout, State, zeros

VIEWS = (
    View(LEVEL, 4, 4, settled=0.25, causal=1.0),
    View(SHAPE, 16, 16, settled=1.5, causal=1.25),
    View(SHAPE, 32, 16, settled=1.5, causal=1.0),
    View(SHAPE, 64, 16, settled=2.0, causal=1.0, rare=False),
    View(BENDING, 64, 8, settled=1.25, causal=0.75, fade=0.5),
    View(ENVELOPE, 128, 8, settled=0.75, causal=1.0, fade=0.5),
    View(ROUGHNESS, 256, 8, settled=2.0, causal=0.5, fade=0.5),
    View(LEVEL, 0, 16, settled=0.25, causal=0.5, fade=0.5),
)
SAND_WEIGHTS, ROW_WEIGHTS = (1.0, 0.1), (0.5, 1.0)  # settled, causal

_WARM_UP = 128  # by now the views of up to 16 events have settled
_FLAG_TRUST = 0.25  # a field of two values says little beside richer ones
_YOUTH = 1500  # events at which a series' settled scores count half: to the young, much is new
_REACH = 0.8  # of a window over which its verdict settles: an anomaly's start is stranger than its end
_FIELDS_PER_PACE, _SLOWEST_PACE = 3, 3  # from 3 fields views judge half as often, and from 6 a third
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
        found = np.zeros(width, verdict_dtype(len(self._specs)))
        scratch = zeros(1, WORK), found, np.empty(width), *reservoir.scratch(width, ROWS)
        return _advance, (arrays, scratch, self._specs, self._weights / self._weights[:-1].sum(axis=0))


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
    works, found, rich, row_work, spare = scratch
    seen, work = state[0], works[0]
    for run in range(len(runs)):
        slot = runs[run, 0]
        fields, views, rows = state[1][slot], state[2][slot], state[3][slot]
        together = Reservoir(state[4][slot], state[5][slot], state[6][slot], state[7][slot])
        for t in range(runs[run, 1], runs[run, 2]):
            known, rich_count = _survey_fields(fields, values[t], rich)
            pace = min(1 + known // _FIELDS_PER_PACE, _SLOWEST_PACE)
            if mode & ASSESS:
                for j in range(len(fields)):
                    skip(fields[j].history, gaps[t])
                    found[j].value = tame(values[t, j])
                    assess_field(fields[j], views[j], rows[j], specs, pace, work, found[j])
                    out.expected[t, j] = found[j].expected
                row_z = spare[0] = assess_row(together, rich, row_work) if rich_count > 1 else 0.0
                worst = _pool(fields, known, found, row_z, weights, out.evidence[t], out.blame[t])
                if len(fields):
                    _fill_spans(fields[worst], specs, out.spans[t])
                out.status[t] = status_of(values[t], seen[slot], np.int64(_WARM_UP))
                out.score[t] = _weigh(weights, seen[slot] * (out.status[t] == OK), out.evidence[t])
            if mode & LEARN:
                seen[slot] += out.status[t] != MISSING
                if rich_count > 1:
                    learn_row(together, rich, spare[0], np.int64(_ROW_HORIZON), np.int64(0), row_work, spare)
                for j in range(len(fields)):
                    learn_field(fields[j], views[j], rows[j], specs, pace, work, found[j])


@kernel
def _survey_fields(fields: np.ndarray, row: np.ndarray, rich: np.ndarray) -> tuple[int, int]:
    """How many fields have been seen, and how many values are left in `rich`, the row without its flags.

    Every new combination of flags would look strange.
    """
    known = count = 0
    for j in range(len(fields)):
        rich[j] = row[j] if fields[j].varied else np.nan
        known, count = known + (fields[j].history.count > 0), count + math.isfinite(rich[j])
    return known, count


@kernel
def _pool(
    fields: np.ndarray,
    known: int,
    found: np.ndarray,
    row_z: float,
    weights: np.ndarray,
    evidence: np.ndarray,
    blame: np.ndarray,
) -> int:
    """Each view's score over all fields, each field's over all views, and which field is the strangest.

    Signed squares let one strange field show among many, and many slightly strange ones add up.
    """
    per_field, worst = len(evidence) - 1, 0
    for v in range(per_field):
        evidence[v] = 0
    for j in range(len(fields)):
        trust, total = _FLAG_TRUST if known > 1 and is_flag(fields[j], found[j].value) else 1.0, 0.0
        for v in range(per_field):
            z = trust * soften(found[j].z[v], KNEE)
            evidence[v] += z * abs(z)
            total += weights[v, 1] * z
        blame[j] = max(total, 0.0)
        worst = j if blame[j] > blame[worst] else worst
    share = 1 / math.sqrt(max(known, 1))
    for v in range(per_field):
        evidence[v] = math.copysign(math.sqrt(abs(evidence[v]) * share), evidence[v])
    evidence[per_field] = soften(row_z, KNEE)
    return worst


@kernel
def _fill_spans(field: Record, specs: np.ndarray, spans: np.ndarray) -> None:
    for v in range(len(spans)):
        window = (
            (specs[v].span or field.rhythm) if v < len(specs) else field.shapes.window * (v == len(specs))
        )
        spans[v] = min(max(int(_REACH * window), 1), MAX_SPAN)


@kernel
def _weigh(weights: np.ndarray, age: int, evidence: np.ndarray) -> float:
    """Return the causal score, and leave each view's share of the settled one. At age 0 both are 0."""
    score, maturity = 0.0, age / (age + _YOUTH)
    for v in range(len(evidence)):
        score += weights[v, 1] * evidence[v]
        evidence[v] *= weights[v, 0] * maturity
    return score if age else 0.0
