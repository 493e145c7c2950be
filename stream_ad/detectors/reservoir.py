"""KCM on whole events: each row against a bounded, standardised sample of earlier rows."""

import math
from typing import NamedTuple

import numpy as np

from stream_ad.kernels.bandwidth import GRID, fit_bandwidth, leave_one_out
from stream_ad.kernels.jit import Record, kernel
from stream_ad.kernels.kcm import BLOCK, gaussian_weights, least, squared_distances, weighted_residual
from stream_ad.kernels.random import stagger, uniform
from stream_ad.kernels.scaling import MOMENTS, deviations, soften, tame, track, z_score
from stream_ad.state import Layout, zeros

FIRST_FIT = 16
WARM_UP = 32  # the events since the first fit calibrate the score
REFIT_EVERY = 2048
_PROBES = 32  # rows left out in turn to choose the bandwidth
_CALIBRATION = 1024.0  # events that the score's moments remember
_KNEE = 1e3  # deviations beyond which float32 would lose the other fields of the row
_FAR = 4.0  # deviations in every field: the most that one residual adds to the calibration
_LEAST_SPREAD = 0.1  # of residuals: with one or two fields most are next to 0, and any tail looks vast
_EXACT = 1e-3  # a summed error so small that the rows are copies of each other
_STRANGE = 0.8  # the score that about a fifth of events exceed
_STRANGE_ADMITTED = 0.1  # enough that a rare but regular pattern gets a foothold
_LASTING, _MOSTLY = 64, 0.7  # if most of the last so many events are strange, the series has changed

_HEAD = np.dtype(
    [
        ("age", "i8"),  # events since the start, or since it started afresh
        ("count", "i8"),  # rows in use
        ("admitted", "i8"),
        ("fit_at", "i8"),
        ("bandwidth", "f8"),
        ("strange_share", "f8"),
        ("scores", MOMENTS),
    ]
)
_COLUMN = np.dtype([("known", "i8"), ("centre", "f8"), ("scale", "f8")])


class Reservoir(NamedTuple):
    """One series' state. Rows lie along the last axis."""

    head: Record
    columns: np.ndarray
    rows: np.ndarray  # as they came
    reference: np.ndarray  # standardised


def layout(width: int, size: int) -> Layout:
    """The arrays of a `Reservoir`, in its order."""
    return {
        "reservoir.head": _HEAD,
        "reservoir.columns": np.dtype((_COLUMN, (width,))),
        "reservoir.rows": np.dtype((np.float64, (width, size))),
        "reservoir.reference": np.dtype((np.float32, (width, _whole_blocks(size)))),
    }


def scratch(width: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`work`, whose rows are distances, weights, query and residual, and `spare`."""
    return zeros(4, np.dtype((np.float32, _whole_blocks(max(size, width))))), np.empty(max(size, GRID))


def _whole_blocks(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


def adopt(
    reservoir: Reservoir, rows: np.ndarray, centre: np.ndarray, scale: np.ndarray, bandwidth: float
) -> None:
    """Fill an empty reservoir with a fitted model, and calibrate it on rows left out in turn."""
    head, columns, kept, reference = reservoir
    count, width = rows.shape
    columns["known"], columns["centre"], columns["scale"] = 1, centre, scale
    kept[:, :count], reference[:, :count] = rows.T, ((rows - centre) / scale).T
    head["age"], head["count"], head["bandwidth"] = max(count, WARM_UP), count, bandwidth
    head["fit_at"] = head["age"] + REFIT_EVERY
    work, _ = scratch(width, kept.shape[1])
    for i in np.unique(np.linspace(0, count - 1, 256).astype(int)):
        reference[:, i] += _KNEE
        assess_row(reservoir, np.array(rows[i], np.float64), work)
        reference[:, i] = work[2, :width]
        track(head["scores"], min(_norm(work[3, :width]), _FAR * math.sqrt(width)), _CALIBRATION)


@kernel
def _standardised(column: Record, value: float) -> float:
    return soften(deviations(value - column.centre, column.scale), _KNEE)


@kernel
def assess_row(reservoir: Reservoir, values: np.ndarray, work: np.ndarray) -> float:
    """The row's score, 0 while warming. Leaves its query and residual in `work`."""
    head, columns, _, reference = reservoir
    distances, weights, query, residual = work[0], work[1], work[2], work[3]
    for j in range(len(values)):
        usable = math.isfinite(values[j]) and columns[j].known
        query[j], residual[j] = _standardised(columns[j], tame(values[j])) if usable else 0.0, 0.0
    if head.age < FIRST_FIT:
        return 0.0
    squared_distances(reference, head.count, query, distances)
    for j in range(len(values)):
        if columns[j].known and not math.isfinite(values[j]):  # neighbours are chosen by the other fields
            for i in range(head.count):
                distances[i] = abs(distances[i] - reference[j, i] * reference[j, i])
    total = gaussian_weights(distances, head.count, least(distances, head.count), head.bandwidth, weights)
    weighted_residual(reference, head.count, query, weights, total, residual)
    for j in range(len(values)):
        if not math.isfinite(values[j]):  # and they fill this one in
            query[j], residual[j] = -residual[j], 0.0
    return z_score(head.scores, _norm(residual[: len(values)]), _LEAST_SPREAD) if head.age >= WARM_UP else 0.0


@kernel
def expected_value(column: Record, query: float, residual: float) -> float:
    """The kernel-weighted mean of the neighbours, in the field's own units."""
    return column.centre + (np.float64(query) - residual) * column.scale if column.known else np.nan


@kernel
def _norm(vector: np.ndarray) -> float:
    total = 0.0
    for j in range(len(vector)):
        total += np.float64(vector[j]) ** 2
    return math.sqrt(total) if total > 1e-12 else 0.0  # less is float32 rounding


@kernel
def learn_row(
    reservoir: Reservoir,
    values: np.ndarray,
    score: float,
    horizon: int,
    seed: int,
    work: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Learn the row that `assess_row` has just scored."""
    head, columns, rows, reference = reservoir
    width, size = rows.shape
    query = work[2]
    residual = _norm(work[3, :width])
    if residual > _KNEE and head.strange_share > _MOSTLY:  # beside the old rows, the new would all look alike
        head.age = head.count = head.fit_at = 0
        head.scores.count = head.strange_share = residual = score = 0.0
    if head.age >= FIRST_FIT:
        track(head.scores, min(residual, _FAR * math.sqrt(width)), _CALIBRATION)
    head.age += 1
    head.strange_share += ((score > _STRANGE) + 1e-9 - head.strange_share) / _LASTING
    chance = min(1.0, size / min(head.age, horizon))
    if residual > _KNEE:
        chance = 0.0
    elif head.strange_share > _MOSTLY:
        chance = 1.0
    elif score > _STRANGE:
        chance *= _STRANGE_ADMITTED
    if uniform(head.age, 2 * seed) < chance:
        i = head.count if head.count < size else int(uniform(head.age, 2 * seed + 1) * size)
        head.count, head.admitted = max(head.count, i + 1), head.admitted + 1
        for j in range(width):
            value = tame(values[j])
            if value == value and not columns[j].known:  # a new field: as if it had always had this value
                columns[j].known, columns[j].centre = 1, value
                head.fit_at = min(head.fit_at, head.age + FIRST_FIT)
                for earlier in range(head.count):
                    rows[j, earlier] = value
            rows[j, i] = value if value == value else columns[j].centre + query[j] * columns[j].scale
            reference[j, i] = query[j]
    if head.age >= max(head.fit_at, FIRST_FIT):
        _refit(reservoir, work, spare)


@kernel
def _refit(reservoir: Reservoir, work: np.ndarray, spare: np.ndarray) -> None:
    """New scales and bandwidth. The calibration follows them, or scores would jump."""
    head, columns, rows, reference = reservoir
    head.fit_at = head.age + stagger(min(head.age, REFIT_EVERY), head.admitted)
    stride = max(1, head.count // _PROBES)
    leave_one_out(reference, head.count, stride, head.bandwidth, work, spare[:1])
    before = spare[0]
    for j in range(len(columns)):
        _fit_scale(columns[j], rows[j, : head.count], spare[: head.count])
        for i in range(head.count):
            reference[j, i] = _standardised(columns[j], rows[j, i])
    head.bandwidth, after = fit_bandwidth(reference, head.count, stride, work, spare)
    if min(before, after) > _EXACT:
        head.scores.centre *= after / before
        head.scores.variance *= (after / before) ** 2


@kernel
def _fit_scale(column: Record, values: np.ndarray, ordered: np.ndarray) -> None:
    """Mean and deviation, with the most extreme values pulled in so that they cannot blind the field."""
    n, trimmed = len(values), 1 + len(values) // 128
    for i in range(n):
        ordered[i] = values[i]
    for end in range(trimmed + 1):  # selection sort of both ends
        for i in range(end, n - end):
            if ordered[i] < ordered[end]:
                ordered[i], ordered[end] = ordered[end], ordered[i]
            if ordered[i] > ordered[n - 1 - end]:
                ordered[i], ordered[n - 1 - end] = ordered[n - 1 - end], ordered[i]
    low, reach = ordered[trimmed], ordered[n - 1 - trimmed] - ordered[trimmed]
    total = squares = 0.0
    for i in range(n):
        offset = max(-reach, min(values[i] - low, 2 * reach))
        total += offset
        squares += offset * offset
    column.centre, column.scale = low + total / n, math.sqrt(max(0.0, squares / n - (total / n) ** 2))
