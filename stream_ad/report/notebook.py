"""The report of frames in memory, as a notebook shows it."""

import os

import polars as pl

from stream_ad.report import files, page
from stream_ad.report.recorder import Recorder

_HEIGHT = 780  # Pixels: the list and an incident's detail, without scrolling.


class Plot:
    """Shows itself as the last value of a notebook's cell."""

    def __init__(self, scores: pl.DataFrame, incidents: pl.DataFrame, title: str) -> None:
        recorder = Recorder(title)
        recorder.add(scores, incidents)
        self.html = page.offline(recorder)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file that works offline."""
        files.write(files.destination(path), self.html)

    def __repr__(self) -> str:
        return "<stream-ad plot: show it in a notebook, or call .save('report.html')>"

    def _repr_html_(self) -> str:
        source = self.html.replace("&", "&amp;").replace('"', "&quot;")
        style = f"width: 100%; height: {_HEIGHT}px; border: 0"
        return (
            f'<iframe title="stream-ad" sandbox="allow-scripts" style="{style}" srcdoc="{source}"></iframe>'
        )
