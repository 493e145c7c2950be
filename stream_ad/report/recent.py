"""The latest events at full resolution, and the close-ups of incidents that are cut from them."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_ad.report.incidents import Incident
from stream_ad.report.points import SCORE, X, by_key

RECENT_CELLS = 2**23  # 64 MiB: the last hundred events for each of 10,000 series of one field.
MARGIN = 100  # Events kept on each side of an incident's start, peak and end.
CLOSE_UP_ROWS = 3 * (2 * MARGIN + 1)
_SMALL_CELLS = 2**17  # Smaller batches are joined, or a trickle would leave thousands to search.
_LONG_SERIES = 4000  # Up to this many events, joining the pieces is quicker than cutting each one first.


class _Batch(NamedTuple):
    points: np.ndarray
    spans: dict[str, slice]

    def keys(self) -> pl.Series:
        lengths = [span.stop - span.start for span in self.spans.values()]
        return pl.Series(list(self.spans)).gather(np.repeat(np.arange(len(lengths)), lengths))


class Recent:
    def __init__(self) -> None:
        self.close_ups: dict[str, np.ndarray] = {}
        """By incident id."""
        self._batches: deque[_Batch] = deque()
        self._complete: set[str] = set()

    def add(self, points: np.ndarray, spans: dict[str, slice]) -> None:
        while sum(batch.points.size for batch in list(self._batches)[1:]) >= RECENT_CELLS:
            self._batches.popleft()
        batch = _Batch(points, spans)
        if self._batches and self._batches[-1].points.size + points.size < _SMALL_CELLS:
            last = self._batches.pop()
            order, spans = by_key(pl.concat([last.keys(), batch.keys()]))
            batch = _Batch(np.concatenate([last.points, points])[order], spans)
        self._batches.append(batch)

    def of(self, key: str) -> list[np.ndarray]:
        """A series' points, in pieces, oldest first."""
        return [batch.points[batch.spans[key]] for batch in self._batches if key in batch.spans]

    def cut_close_ups(self, incidents: Mapping[str, Incident]) -> None:
        """Keep the points around these incidents, given by id, and around no others."""
        self.close_ups = {name: points for name, points in self.close_ups.items() if name in incidents}
        self._complete &= incidents.keys()
        for name, incident in incidents.items():
            pieces = [] if name in self._complete else self.of(incident.key)
            if not pieces or not pieces[-1][-1, SCORE, X] >= incident.start:
                continue
            if (earlier := self.close_ups.get(name)) is not None:
                pieces.insert(0, earlier[earlier[:, SCORE, X] < pieces[0][0, SCORE, X]])
            if sum(map(len, pieces)) > _LONG_SERIES:
                pieces = [stretch for piece in pieces for stretch in _around(piece, incident)]
            self.close_ups[name] = points = np.concatenate(_around(np.concatenate(pieces), incident))
            if incident.end is not None and np.count_nonzero(points[:, SCORE, X] > incident.end) >= MARGIN:
                self._complete.add(name)


def _around(points: np.ndarray, incident: Incident) -> list[np.ndarray]:
    """Stretches that do not overlap. Until an incident ends, what follows its start may hold its peak."""
    moments = [moment for moment in (incident.start, incident.peak, incident.end) if moment is not None]
    centres = points[:, SCORE, X].searchsorted(moments).tolist()
    if incident.end is None:
        centres.append(centres[0] + 2 * MARGIN)
    stretches, stop = [], 0
    for centre in sorted(centres):
        start, stop = max(centre - MARGIN, stop), centre + MARGIN + 1
        stretches.append(points[start:stop])
    return stretches
