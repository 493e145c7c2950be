"""`stream-ad demo`: what was planted in the generated stream, beside what was found."""

import logging
from pathlib import Path

import typer

from stream_ad import demo
from stream_ad.command.running import execute
from stream_ad.pipeline import Output
from stream_ad.pipeline.summary import count
from stream_ad.settings import Settings
from stream_ad.testing import MemorySource

log = logging.getLogger("stream_ad")

_CHUNK_ROWS = 1000  # Small, so that the live summary is seen to move.


class _Findings:
    def __init__(self) -> None:
        self.opened: list[dict] = []

    def observe(self, output: Output) -> None:
        if output.incidents.height:
            self.opened += output.incidents.filter(state="open").to_dicts()


def show_demo(settings: Settings, save: Path | None) -> None:
    stream, findings = demo.generate(), _Findings()
    if save:
        with save.open("xb") as file:
            stream.write_csv(file, datetime_format="%Y-%m-%d %H:%M:%S")
    log.info(
        "generated %d days of latency on %d hosts, with %d faults",
        demo.DAYS,
        len(demo.HOSTS),
        len(demo.FAULTS),
    )
    execute(MemorySource(stream, _CHUNK_ROWS), settings, findings)
    if "-" in (settings.to, settings.incidents):
        return
    others = findings.opened
    typer.echo("\nPlanted faults")
    for fault in demo.FAULTS:
        hits = [
            i
            for i in others
            if i["key"] == fault.host and fault.start <= (i["peak"] or i["start"] + demo.STEP) <= fault.end
        ]
        others = [incident for incident in others if incident not in hits]
        typer.echo(
            f"  {'found ' if hits else 'missed'}  {fault.start:%b %d %H:%M}  {fault.host:<8}  {fault.story}"
        )
        if hits:
            typer.echo(f"{'':34}{hits[0]['reason']}")
    typer.echo(f"{count(len(others), 'other incident')}.\n\nNext, try a file of yours: stream-ad run FILE")
