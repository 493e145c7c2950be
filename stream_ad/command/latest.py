"""The latest incidents, each with a sparkline of the values around its peak."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from stream_ad.pipeline import Output

SHOWN = 8  # Fits a small terminal.
BEFORE, AFTER = 15, 8  # Events on each side of the peak.
_RECENT_ROWS = 200_000  # Holds that many events for each of several thousand interleaved keys.
_MOST_PIECES = 64  # A trickle of tiny frames would otherwise slow every search.
_BARS = "▁▂▃▄▅▆▇█"


def sparkline(values: np.ndarray) -> str:
    """
    >>> sparkline(np.array([1, 2, np.nan, 9, 1]))
    '▁▂ █▁'
    """
    known = np.isfinite(values)
    if not known.any():
        return ""
    halves = np.where(known, values, values[known][0]) / 2  # So that their range cannot overflow.
    heights = np.rint((halves - halves.min()) / (np.ptp(halves) or 1) * (len(_BARS) - 1)).astype(int)
    return "".join(_BARS[height] if seen else " " for height, seen in zip(heights, known, strict=True))


class LatestIncidents:
    def __init__(self) -> None:
        self.incidents: list[dict[str, Any]] = []
        """Oldest first: each one's newest record, and its `sparkline`. Safe to read from any thread."""
        self._recent: pl.DataFrame | None = None
        self._forgotten: Counter[str | None] = Counter()
        """Without time, a peak is an event number: how many of each key came before the recent rows."""

    def observe(self, output: Output) -> None:
        if output.scores.height:
            frames = [output.scores] if self._recent is None else [self._trim(self._recent), output.scores]
            recent = pl.concat(frames, how="diagonal_relaxed")
            self._recent = recent.rechunk() if recent.n_chunks() > _MOST_PIECES else recent
        shown = {incident["id"]: incident for incident in self.incidents}
        if output.incidents.height:
            opened = output.incidents.filter(state="open")["id"].tail(SHOWN)
            ids = [*shown, *opened][-SHOWN:]
            for record in output.incidents.filter(pl.col("id").is_in(ids)).iter_rows(named=True):
                shown[record["id"]] = (
                    {"sparkline": ""} | shown.get(record["id"], {}) | record | {"drawn": False}
                )
        self.incidents = [self._draw(incident) for incident in list(shown.values())[-SHOWN:]]

    def _trim(self, rows: pl.DataFrame) -> pl.DataFrame:
        if "time" not in rows and len(old := rows.head(-_RECENT_ROWS)):
            self._forgotten.update(
                dict(old["key"].value_counts().rows()) if "key" in old else {None: len(old)}
            )
        return rows.tail(_RECENT_ROWS)

    def _draw(self, incident: dict[str, Any]) -> dict[str, Any]:
        """Drawn anew until the events after the peak have come."""
        if incident["drawn"] or not incident["fields"] or self._recent is None:
            return incident
        rows = self._recent
        field = next((name for name in rows.columns if f"{incident['fields']},".startswith(f"{name},")), None)
        if field is None:
            return incident | {"drawn": True}
        series = (
            rows["key"] == incident["key"] if "key" in incident else pl.repeat(True, len(rows), eager=True)
        )
        values = rows[field].filter(series)
        peaks = values == incident["value"]
        if "time" in rows:
            peaks = rows["time"].filter(series) == incident["peak"]
        if not peaks.any():
            return incident | {"drawn": bool(incident["sparkline"])}
        peak = peaks.arg_true()[-1]
        if "time" not in rows:
            # A value may recur. It alone must do in a resumed run, whose earlier events were not counted.
            counted = incident["peak"] - self._forgotten[incident.get("key")]
            peak = counted if 0 <= counted < len(peaks) and peaks[counted] else peak
        around = values[max(peak - BEFORE, 0) : peak + AFTER + 1].to_numpy()
        return incident | {"sparkline": sparkline(around), "drawn": len(values) > peak + AFTER}
