"""What went wrong in an episode: which fields, how far from what was expected, and in what way."""

import numpy as np

from stream_ad.alerts import records
from stream_ad.alerts.field import LARGEST, SMALLEST
from stream_ad.alerts.signals import HIGH, LEVEL, LOW, ROUGHNESS, VALUE
from stream_ad.kernels.jit import Record, kernel

ERRORS_IN_RANGE, STEPS_IN_RANGE = 3.76, 2.66
"""Three standard deviations of Gaussian noise, in mean absolute errors and in mean steps."""
LONGEST_SPIKE = 3
LARGE_SHARE = 1 / 3
"""A departure, or a field's fault, is worth counting if it is this share of the largest."""
ONE_SIDED = 4
"""A level has changed when departures to one side outnumber the others by this much."""


def _bits(signal: int, *sides: int) -> int:
    return sum(1 << (2 * signal + side) for side in sides)


_HIGHEST, _EXTREME = _bits(VALUE, HIGH), _bits(VALUE, HIGH, LOW)
_MOVED = _bits(LEVEL, HIGH, LOW)
_NOISY, _SMOOTH = _bits(ROUGHNESS, HIGH), _bits(ROUGHNESS, LOW)


@kernel
def _reach(field: Record) -> float:
    """Half the width of the expected range. A detector that fits the noise does not make it narrower."""
    return max(ERRORS_IN_RANGE * field.error, STEPS_IN_RANGE * field.noise)


@kernel
def begin_episode(field: Record) -> None:
    field.ever_raised = field.outside[HIGH] = field.outside[LOW] = 0
    field.worst = field.fault = 0.0


@kernel
def accuse(field: Record, blame: float) -> None:
    """Count a flagged event against the field. `blame` is the detector's."""
    size = abs(field.value - field.expected)
    field.ever_raised |= field.raised
    field.fault = max(field.fault, blame, min(size / max(_reach(field), SMALLEST), LARGEST))
    if LARGE_SHARE * size > field.worst:
        field.outside[HIGH] = field.outside[LOW] = 0
    field.at_worst, field.worst = size > field.worst, max(field.worst, size)
    if field.raised & _EXTREME:
        field.outside[HIGH if field.raised & _HIGHEST else LOW] += 1
    elif size > _reach(field) and size >= LARGE_SHARE * field.worst:
        field.outside[HIGH if field.value > field.expected else LOW] += 1


@kernel
def stands_out(field: Record) -> bool:
    """Whether this very value is out of range, as opposed to following one that was."""
    size = abs(field.value - field.expected)
    return field.raised & _EXTREME != 0 or (size > _reach(field) and size >= field.worst)


@kernel
def update(incident: Record, fields: np.ndarray, tails: np.ndarray, now: int, opens: bool) -> None:
    """Bring an open incident up to date with a flagged event."""
    if not len(fields):
        incident.peak, incident.kind = now, records.SHAPE
        return
    previous = incident.fields[0]
    _name_fields(incident, fields)
    first = incident.fields[0]
    if opens or first != previous or (fields[first].present and fields[first].at_worst):
        _mark_peak(incident, fields[first], tails[first, VALUE], now)
    incident.kind = _kind(fields[first])


@kernel
def _name_fields(incident: Record, fields: np.ndarray) -> None:
    """List the fields at fault, worst first. Those with a raised signal go before all others."""
    named, incident.blamed = incident.fields, 0
    for place in range(min(records.NAMED_FIELDS, len(fields))):
        best, best_rank = -1, (False, -1.0)
        for j in range(len(fields)):
            free = True
            for earlier in range(place):
                free &= named[earlier] != j
            rank = (fields[j].ever_raised != 0, fields[j].fault)
            if free and rank > best_rank:
                best, best_rank = j, rank
        first = fields[named[0] if place else best]
        close_second = not first.ever_raised and best_rank[1] > max(LARGE_SHARE * first.fault, 1.0)
        if place and not (best_rank[0] or close_second):
            return
        named[place], incident.blamed = best, place + 1


@kernel
def _mark_peak(incident: Record, field: Record, sides: np.ndarray, now: int) -> None:
    """The range is cut to what has been seen, so that a count is not expected to be negative."""
    incident.peak, incident.value = now, field.value
    incident.low = max(field.expected - _reach(field), min(0.0 - sides[LOW].peaks[0], field.expected))
    incident.high = min(field.expected + _reach(field), max(sides[HIGH].peaks[0], field.expected))


@kernel
def _kind(field: Record) -> int:
    few, many = min(field.outside[HIGH], field.outside[LOW]), max(field.outside[HIGH], field.outside[LOW])
    if many > max(LONGEST_SPIKE, ONE_SIDED * few):
        return records.LEVEL
    if field.ever_raised & _SMOOTH:
        return records.FLAT
    if few + many > LONGEST_SPIKE:
        return records.NOISE if field.ever_raised & _NOISY else records.SHAPE
    if many:
        return records.SPIKE
    if field.ever_raised & _MOVED:
        return records.LEVEL
    return records.NOISE if field.ever_raised & _NOISY else records.SHAPE
