"""All that Fusion knows about one field, and its verdicts on the field's next value."""

import numpy as np

from stream_ad.detectors import shapes, views
from stream_ad.detectors.forecast import FORECAST, correct, expect
from stream_ad.detectors.history import CELLS, HISTORY, accepts, is_whole, recent, remember, total
from stream_ad.detectors.shapes import assess_shape, automatic_window, learn_shape, shapes_dtype
from stream_ad.detectors.stillness import STILLNESS, note_value, stuck_score
from stream_ad.detectors.views import HOPS, ROWS, assess_view, forget_view, learn_view
from stream_ad.kernels.features import describe
from stream_ad.kernels.jit import Record, kernel

# SAND looks at short windows here, where it is sharpest. A view covers the whole period.
_SAND_WINDOW, _SAND_CELLS, _SAND_K, _SAND_HOP = 64, 32, 3, 2
# A field's range may be this many times its unit, or this small a share of its distance from the origin,
# before float32 features would blur it.
_UNIT_SLACK, _ORIGIN_SLACK = 1e9, 1e4

FIELD = np.dtype(
    [
        ("origin", "f8"),  # features are measured from here, at first the first value,
        ("unit", "f8"),  # and in this unit, at first the distance to the second; 0 while constant
        ("second", "f8"),
        ("varied", "i8"),  # whether it has taken a third value
        ("rhythm", "i8"),  # the span of the view of one period; 0 without a period
        ("history", HISTORY),
        ("forecast", FORECAST),
        ("stillness", STILLNESS),
        ("shapes", shapes_dtype(_SAND_CELLS, _SAND_K)),
    ]
)
WORK = np.dtype([("narrow", "f4", (3, ROWS)), ("wide", "f8", (3, CELLS))])


def verdict_dtype(view_count: int) -> np.dtype:
    """What `assess_field` finds: the verdict of each view and of SAND, and their scores in that order."""
    return np.dtype(
        [
            ("value", "f8"),
            ("expected", "f8"),
            ("z", "f8", view_count + 1),
            ("views", views.VERDICT, view_count),
            ("shape", shapes.VERDICT),
        ]
    )


@kernel
def is_flag(field: Record, value: float) -> bool:
    """Whether the field has taken no more than two values, this one included."""
    return not field.varied and (value == field.origin or value == field.second or not field.unit)


@kernel
def assess_field(
    field: Record,
    field_views: np.ndarray,
    rows: np.ndarray,
    specs: np.ndarray,
    pace: int,
    work: Record,
    found: Record,
) -> None:
    """Judge the windows that end with `found.value`, which may be NaN.

    A view judges `HOPS / pace` windows in the length of one. They end at fixed counts, so that a
    periodic series keeps being cut at the same phases, also after a gap.
    """
    history, value, window = field.history, found.value, work.wide[2]
    origin = field.origin if history.count else value
    unit = field.unit or abs(value - origin) or 1.0
    found.expected = expect(field.forecast, history)
    stuck = stuck_score(field.stillness, value)
    for v in range(len(specs)):
        spec, view, verdict = specs[v], field_views[v], found.views[v]
        span = spec.span or field.rhythm
        whole = span > 0 and value == value and is_whole(history, span)
        block = max(1, span // HOPS)
        verdict.hop = pace * block if whole and (history.count + 1) % (pace * block) == 0 else 0
        verdict.z = view.z if whole else 0.0
        if verdict.hop:
            if spec.span:
                recent(history, value, window[:span])
            else:
                _blocks_of_period(history, value, block, window[:HOPS])
            query = verdict.query[: spec.features]
            describe(spec.kind, window[: spec.span or HOPS], origin, unit, spec.emphasis, work.wide, query)
            assess_view(
                view, rows[spec.first : spec.first + spec.features + 1], span, unit, work.narrow, verdict
            )
        found.z[v] = max(verdict.z, stuck)
    assess_shape(field.shapes, history, value, pace * _SAND_HOP, window, work.narrow[0], found.shape)
    found.z[len(specs)] = found.shape.z


@kernel
def _blocks_of_period(history: Record, value: float, block: int, out: np.ndarray) -> None:
    last = len(out) - 1
    for i in range(last):
        out[i] = total(history, (last - i) * block, block) / block
    out[last] = (value + total(history, np.int64(1), block - 1)) / block


@kernel
def learn_field(
    field: Record,
    field_views: np.ndarray,
    rows: np.ndarray,
    specs: np.ndarray,
    pace: int,
    work: Record,
    found: Record,
) -> None:
    """Learn the value that `assess_field` has just judged."""
    history, value = field.history, found.value
    if accepts(history, value):
        if not history.count:
            field.origin = value
        if not field.unit:
            field.unit, field.second = abs(value - field.origin), value
        field.varied = not is_flag(field, value)
        correct(field.forecast, history, value)
        note_value(field.stillness, value)
        for v in range(len(specs)):
            spec, view = specs[v], field_views[v]
            view.z = found.views[v].z
            if found.views[v].hop:
                own_rows = rows[spec.first : spec.first + spec.features + 1]
                learn_view(view, spec, own_rows, spec.span or field.rhythm, found.views[v])
    else:
        found.shape.distance = np.nan
    remember(history, value, work.wide[0])

    window, k = automatic_window(history), np.int64(_SAND_K)
    learn_shape(field.shapes, history, min(window, _SAND_WINDOW), k, pace * _SAND_HOP, found.shape)
    rhythm = (window + HOPS // 2) // HOPS * HOPS if history.window else 0
    rebased = history.count % CELLS == 0 and _rebase(field)
    if rebased or rhythm != field.rhythm:
        field.rhythm = rhythm
        for v in range(len(specs)):
            if rebased or not specs[v].span:
                forget_view(field_views[v])


@kernel
def _rebase(field: Record) -> bool:
    """Choose a new origin and unit if the values have moved out of the old ones' reach."""
    cells = field.history.cells[0]
    low = high = cells[0]
    for i in range(CELLS):
        low, high = min(low, cells[i]), max(high, cells[i])
    reach = high - low
    fits = (
        abs(low - field.origin) < _ORIGIN_SLACK * reach and 1 / _UNIT_SLACK < reach / field.unit < _UNIT_SLACK
    )
    if fits or not reach:
        return False
    field.origin, field.unit, field.varied = low, reach, 1
    return True
