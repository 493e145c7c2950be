import math
from typing import Any

import numpy as np

from stream_ad.detectors import reservoir, shapes, views
from stream_ad.detectors.base import ASSESS, KNEE, LEARN, Detector
from stream_ad.detectors.forecast import FORECAST, correct, expect
from stream_ad.detectors.history import CELLS, HISTORY, accepts, is_whole, recent, remember, skip
from stream_ad.detectors.protocol import MAX_SPAN, MISSING, OK, WARMING, Scored
from stream_ad.detectors.reservoir import assess_row, learn_row
from stream_ad.detectors.shapes import Plan, Shapes, assess_shape, learn_shape
from stream_ad.detectors.views import ROWS, SPEC, VIEW, assess_view, learn_view
from stream_ad.kernels.features import BENDING, ENVELOPE, LEVEL, ROUGHNESS, SHAPE, describe
from stream_ad.kernels.jit import allocating_kernel, kernel
from stream_ad.kernels.scaling import soften, tame
from stream_ad.state import Layout, State

FIELD = np.dtype(
    [
        ("origin", "f8"),
        ("unit", "f8"),
        ("other", "f8"),
        ("varied", "i8"),
        ("history", HISTORY),
        ("forecast", FORECAST),
    ]
)


def table(rows, **k):
    specs = np.zeros(len(rows), SPEC)
    first = 0
    for s, (kind, span, features, weight) in zip(specs, rows):
        for a, b in {
            **dict(
                kind=kind,
                span=span,
                features=features,
                hop=max(1, span // 16),
                first=first,
                weight=weight,
                causal=weight,
                fov=0.6,
                pen=0.5,
                horizon=8192,
                calib=4096,
                bw=0.7,
                power=2.0,
                decay=0.5,
                excess=2.0,
            ),
            **k,
        }.items():
            s[a] = b
        first += features
    return specs


class Fusion(Detector):
    """KCM and SAND, fused."""

    warm_up = 128
    _specs = table(
        [
            (LEVEL, 4, 4, 0.5),
            (SHAPE, 16, 16, 1),
            (SHAPE, 32, 16, 1),
            (SHAPE, 64, 16, 1),
            (BENDING, 64, 8, 1),
            (ENVELOPE, 128, 8, 1),
            (ROUGHNESS, 256, 8, 1),
        ]
    )
    _plan = Plan(0, 32, 3, 2)
    _weights = (0.5, 1.0, 1000.0, 0.25)
    views = len(_specs) + 2

    def layout(self, width: int) -> Layout:
        return {
            "seen": np.dtype(np.int64),
            "fields": np.dtype((FIELD, (width,))),
            "views": np.dtype((VIEW, (width, len(self._specs)))),
            "reference": np.dtype((np.float32, (width, int(self._specs["features"].sum()), ROWS))),
            **shapes.layout(width, self._plan),
            **reservoir.layout(width, ROWS),
        }

    def _loop(self, state: State, width: int) -> tuple[Any, tuple[Any, ...]]:
        return _advance, (
            state["seen"],
            state["fields"],
            state["views"],
            state["reference"],
            Shapes(*(state[name] for name in shapes.layout(width, self._plan))),
            tuple(state[name] for name in reservoir.layout(width, ROWS)),
            np.zeros((width, len(self._specs)), views.VERDICT),
            np.zeros(width, shapes.VERDICT),
            np.empty(1),
            np.empty((3, CELLS), np.float32),
            np.empty((2, CELLS)),
            np.empty(CELLS),
            *reservoir.scratch(width, ROWS),
            self._specs,
            self._plan,
            self._weights,
            self.warm_up,
        )


@kernel
def _advance(
    seen,
    all_fields,
    all_views,
    references,
    shape_state,
    row_state,
    verdicts,
    shape_verdicts,
    row_verdict,
    work,
    wide,
    window,
    row_work,
    spare,
    specs,
    plan,
    weights,
    warm_up,
    runs,
    values,
    gaps,
    out,
    mode,
):
    V, width = len(specs), values.shape[1]
    for run in range(len(runs)):
        slot = runs[run, 0]
        fields = all_fields[slot]
        model = reservoir.Reservoir(
            row_state[0][slot], row_state[1][slot], row_state[2][slot], row_state[3][slot]
        )
        for t in range(runs[run, 1], runs[run, 2]):
            if mode & ASSESS:
                for v in range(V + 2):
                    out.evidence[t, v], out.spans[t, v] = 0, specs[v].span if v < V else 1
                present = known = 0
                best = -np.inf
                for j in range(width):
                    known += fields[j].history.count > 0
                for j in range(width):
                    field = fields[j]
                    history = field.history
                    if gaps[t]:
                        skip(history, gaps[t])
                    value = tame(values[t, j])
                    out.expected[t, j], out.blame[t, j] = expect(field.forecast, history), 0
                    shape_verdicts[j].distance, shape_verdicts[j].z = np.nan, 0.0
                    if value != value:
                        continue
                    present += 1
                    origin = field.origin if history.count else value
                    unit = field.unit or abs(value - origin) or 1.0
                    flag = (
                        known > 1
                        and not field.varied
                        and (value == origin or value == field.other or not field.unit)
                    )
                    trust = weights[3] if flag else 1.0
                    blame = 0.0
                    for v in range(V):
                        spec, view, verdict = specs[v], all_views[slot, j, v], verdicts[j, v]
                        whole = is_whole(history, spec.span)
                        verdict.due = whole and (history.count + 1) & (spec.hop - 1) == 0
                        verdict.z = view.z if whole else 0.0
                        if verdict.due:
                            recent(history, value, window[: spec.span])
                            describe(
                                spec.kind,
                                window[: spec.span],
                                origin,
                                unit,
                                wide,
                                verdict.query[: spec.features],
                            )
                            gain, step = 1.0, spec.fov ** (1 / spec.features)
                            for f in range(spec.features - 1, -1, -1):
                                verdict.query[f] *= gain
                                gain *= step
                            assess_view(
                                view,
                                spec,
                                references[slot, j, spec.first : spec.first + spec.features],
                                history.count,
                                unit,
                                work,
                                verdict,
                            )
                        z = trust * soften(verdict.z, KNEE)
                        out.evidence[t, v] += z * abs(z)
                        blame += spec.weight * z
                    assess_shape(shape_state, slot, j, plan, history, value, window, work, shape_verdicts[j])
                    z = trust * soften(shape_verdicts[j].z, KNEE)
                    out.evidence[t, V] += z * abs(z)
                    if z > best:
                        best, out.spans[t, V] = z, max(1, min(shape_state.head[slot, j].window, MAX_SPAN))
                    out.blame[t, j] = max(0.0, blame + weights[0] * z)
                row_verdict[0] = assess_row(model, values[t], row_work) if known > 1 else 0.0
                status = out.status[t] = MISSING if not present else OK if seen[slot] >= warm_up else WARMING
                total = weights[0]
                for v in range(V):
                    total += specs[v].weight
                gain = (status == OK) * seen[slot] / (seen[slot] + weights[2]) / total
                score = 0.0
                for v in range(V + 1):
                    pooled = out.evidence[t, v] / math.sqrt(max(known, 1))
                    out.evidence[t, v] = (
                        gain
                        * (specs[v].weight if v < V else weights[0])
                        * math.copysign(math.sqrt(abs(pooled)), pooled)
                    )
                    score += out.evidence[t, v]
                out.evidence[t, V + 1] = gain * weights[1] * soften(row_verdict[0], KNEE)
                out.score[t] = score + out.evidence[t, V + 1]
            if mode & LEARN:
                known = 0
                for j in range(width):
                    field = fields[j]
                    history = field.history
                    known += history.count > 0
                    value = tame(values[t, j])
                    if accepts(history, value):
                        if not history.count:
                            field.origin = value
                        if not field.unit:
                            field.unit, field.other = abs(value - field.origin), value
                        field.varied |= value != field.origin and value != field.other
                        for v in range(V):
                            spec = specs[v]
                            if verdicts[j, v].due:
                                learn_view(
                                    all_views[slot, j, v],
                                    spec,
                                    references[slot, j, spec.first : spec.first + spec.features],
                                    history.count,
                                    v,
                                    verdicts[j, v],
                                )
                        correct(field.forecast, history, value)
                    else:
                        shape_verdicts[j].distance, shape_verdicts[j].z = np.nan, 0.0
                    remember(history, value, window)
                    learn_shape(shape_state, slot, j, plan, history, shape_verdicts[j])
                if out.status[t] != MISSING:
                    seen[slot] += 1
                    if known > 1:
                        learn_row(model, values[t], row_verdict[0], 4096, 0, row_work, spare)
