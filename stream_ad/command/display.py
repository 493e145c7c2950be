"""The live summary on a terminal."""

import time
from collections import deque
from datetime import datetime
from typing import Any, Self, TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from stream_ad.command.latest import AFTER, BEFORE, LatestIncidents
from stream_ad.command.messages import printable
from stream_ad.pipeline import Output
from stream_ad.pipeline.summary import Summary, count

_FRAMES_PER_SECOND = 4  # Enough to look alive, and calm enough to read.
_RATE_FRAMES = 5 * _FRAMES_PER_SECOND  # The rate is the mean over five seconds.
_WIDE = 110  # Columns that a terminal needs to show a sparkline and its reason on one line.
_OTHER_LINES = 6  # The heading, the progress, the totals and the space between them.


class Display:
    """An observer. All users' text goes through `printable` into `Text`, which knows no markup."""

    def __init__(self, summary: Summary, screen: TextIO, leave_incidents: bool) -> None:
        self._summary, self._leave_incidents = summary, leave_incidents
        self._latest = LatestIncidents()
        self._lags: dict[str, int] = {}
        self._readings: deque[tuple[float, int]] = deque(maxlen=_RATE_FRAMES)
        self._console = Console(file=screen, markup=False, highlight=False, emoji=False)
        self._live = Live(
            get_renderable=self.render,
            console=self._console,
            refresh_per_second=_FRAMES_PER_SECOND,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=screen.fileno() == 2,
        )

    def __enter__(self) -> Self:
        self._live.start()
        self._console.show_cursor()  # Or a kill would leave the terminal without one.
        return self

    def __exit__(self, *failure: object) -> None:
        self._live.stop()
        if self._leave_incidents and self._latest.incidents:
            self._console.print(self._incidents(), "")

    def observe(self, output: Output) -> None:
        self._latest.observe(output)
        if output.lag is not None:
            self._lags = self._lags | {output.partition: output.lag}

    def render(self) -> RenderableType:
        return Group(self._incidents(), "", self._progress(), self._totals())

    def _progress(self) -> RenderableType:
        summary, now = self._summary, time.monotonic()
        self._readings.append((now, summary.events))
        then, events = self._readings[0]
        rate = (summary.events - events) / (now - then) if now > then else 0
        pace = f"{count(summary.events, 'event')}, {rate:,.{0 if rate >= 10 else 1}f} a second"
        if self._lags:
            return Text(f"{pace}, {sum(self._lags.values()):,} behind")
        if summary.progress is None:
            return Text(pace)
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(1, summary.progress, width=24, complete_style="cyan")
        line.add_row(bar, f"{summary.progress:4.0%}", pace)
        return line

    def _totals(self) -> Text:
        summary = self._summary
        parts = [f"{summary.keys:,} series" + (f" ({summary.warming:,} warming)" if summary.warming else "")]
        parts += [count(summary.incidents, "incident")]
        parts += [count(summary.rejected, "bad record")] if summary.rejected else []
        parts += [f"{summary.late:,} late"] if summary.late else []
        return Text(", ".join(parts), "dim")

    def _incidents(self) -> RenderableType:
        wide = self._console.width >= _WIDE
        room = max((self._console.height - _OTHER_LINES) // (1 if wide else 2), 1)
        incidents, total = self._latest.incidents[-room:], self._summary.incidents
        if not incidents:
            return Group()
        heading = (
            "Incidents" if total <= len(incidents) else f"Latest {len(incidents)} of {total:,} incidents"
        )
        lines = [Text(), Text.assemble((heading, "bold"), ("  ● open  ○ closed", "dim"))]
        for incident in incidents:
            light = Text("○", "dim") if incident["state"] == "closed" else Text("●", "red")
            spark = Text(incident["sparkline"].ljust(BEFORE + 1 + AFTER), "cyan")
            key = Text(printable(incident["key"]) + "  ", "bold") if incident.get("key") else ""
            head = Text.assemble(light, " ", _moment(incident["start"]), "  ", spark, "  ", key)
            reason = printable(incident["reason"])
            lines += [head + reason] if wide else [head, Text("  " + reason)]
        for line in lines:
            line.truncate(self._console.width, overflow="ellipsis")
        return Group(*lines)


def _moment(start: Any) -> str:
    return f"{start:%Y-%m-%d %H:%M:%S}" if isinstance(start, datetime) else f"event {start:<13,}"
