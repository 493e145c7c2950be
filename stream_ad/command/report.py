"""`stream-ad report`: the page of `--report`, from files that a run saved."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    scores: Annotated[Path, typer.Argument(metavar="SCORES", help="The file that run's --to wrote.")],
    incidents: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file that run's --incidents wrote.")
    ] = None,
    to: Annotated[Path, typer.Option(metavar="FILE", help="Where the page goes.")] = Path("report.html"),
) -> None:
    """Make a page from saved scores: one file that works offline.

    \b
    Score once, and look later:
      stream-ad run metrics.csv --key host --to scores.parquet --incidents incidents.jsonl
      stream-ad report scores.parquet --incidents incidents.jsonl --to report.html
    """
    from stream_ad.pipeline.compiling import announce_compilation
    from stream_ad.report import files, page, saved

    path = files.destination(to)
    with announce_compilation():
        files.write(path, page.offline(saved.read(scores, incidents, scores.name)))
