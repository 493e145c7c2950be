"""All that Fusion knows about one field, and its verdicts on the field's next value."""

import numpy as np

from stream_ad.detectors import shapes, views
from stream_ad.detectors.forecast import FORECAST, correct
from stream_ad.detectors.history import CELLS, HISTORY, accepts, is_whole, recent, remember, total
from stream_ad.detectors.shapes import assess_shape, automatic_window, learn_shape, shapes_dtype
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
        ("shapes", shapes_dtype(_SAND_CELLS, _SAND_K)),
    ]
)
WORK = np.dtype([("narrow", "f4", (3, ROWS)), ("wide", "f8", (3, CELLS))])


def verdicts_for(width: int, view_count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((width, view_count), views.VERDICT), np.zeros(width, shapes.VERDICT)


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
    value: float,
    work: Record,
    verdicts: np.ndarray,
    shape_verdict: Record,
) -> None:
    """Each view's verdict and SAND's, on the windows that end with `value`, which may be NaN."""
    history, window = field.history, work.wide[2]
    origin = field.origin if history.count else value
    unit = field.unit or abs(value - origin) or 1.0
    for v in range(len(specs)):
        spec, verdict = specs[v], verdicts[v]
        span = spec.span or field.rhythm
        whole = span > 0 and value == value and is_whole(history, span)
        verdict.due = whole and history.count + 1 >= field_views[v].due_at
        verdict.z = field_views[v].z if whole else 0.0
        if verdict.due:
            if spec.span:
                recent(history, value, window[:span])
            else:
                _blocks_of_period(history, value, span // HOPS, window[:HOPS])
            query = verdict.query[: spec.features]
            describe(spec.kind, window[: spec.span or HOPS], origin, unit, spec.emphasis, work.wide, query)
            own_rows = rows[spec.first : spec.first + spec.features + 1]
            assess_view(field_views[v], own_rows, span, unit, work.narrow, verdict)
    assess_shape(field.shapes, history, value, np.int64(_SAND_HOP), window, work.narrow[0], shape_verdict)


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
    value: float,
    work: Record,
    verdicts: np.ndarray,
    shape_verdict: Record,
) -> None:
    """Learn the value that `assess_field` has just judged."""
    history = field.history
    if accepts(history, value):
        if not history.count:
            field.origin = value
        if not field.unit:
            field.unit, field.second = abs(value - field.origin), value
        field.varied = not is_flag(field, value)
        correct(field.forecast, history, value)
        for v in range(len(specs)):
            if verdicts[v].due:
                spec = specs[v]
                own_rows, span = rows[spec.first : spec.first + spec.features + 1], spec.span or field.rhythm
                learn_view(field_views[v], spec, own_rows, span, verdicts[v])
                field_views[v].due_at = history.count + 1 + max(1, span // HOPS)
    else:
        shape_verdict.distance = np.nan
    remember(history, value, work.wide[0])

    window = automatic_window(history)
    learn_shape(
        field.shapes,
        history,
        min(window, _SAND_WINDOW),
        np.int64(_SAND_K),
        np.int64(_SAND_HOP),
        shape_verdict,
    )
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
