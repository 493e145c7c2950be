"""The page as one piece of HTML, with its style, its scripts and, unless it is live, its data."""

import base64
import gzip
import hashlib
import html
import importlib.util
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from string import Template

import msgspec

from stream_ad.report import documents
from stream_ad.report.incidents import LATEST, WORST, Incident
from stream_ad.report.overview import LEAST_BUCKETS, MOST_BUCKETS
from stream_ad.report.recorder import Recorder

MOST_DATA_BYTES = 10_000_000  # Compressed. As text, and with the chart library, that makes 18.2 MB.
_POINTS = 400_000  # Of fields, in each of the three parts of a file: about a third of those bytes.
_COMPRESSION = 4  # Higher levels take several times as long, for a few per cent.
_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ("format.js", "data.js", "chart.js", "detail.js", "list.js", "app.js")


def render(title: str, data: bytes | None = None) -> str:
    """Without `data`, the page asks the server that it came from."""
    ours = "\n".join((_ASSETS / name).read_text("utf-8") for name in _SCRIPTS)
    scripts = [_plotly().read_text("utf-8"), f'"use strict";\n{ours}']
    hashes = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in hashes)
    policy = f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:"
    return Template((_ASSETS / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        policy=policy if data else f"{policy}; connect-src 'self'",
        style=(_ASSETS / "page.css").read_text("utf-8"),
        data=base64.b64encode(data or b"").decode(),
        scripts="".join(f"<script>{script}</script>" for script in scripts),
    )


def offline(recorder: Recorder) -> str:
    """With as much detail as fits."""
    with recorder.lock:
        recorder.catch_up()
        detail = 1.0
        while len(data := _packed(recorder, detail)) > MOST_DATA_BYTES:
            detail *= 0.8 * MOST_DATA_BYTES / len(data)
    return render(recorder.title, data)


def _packed(recorder: Recorder, detail: float) -> bytes:
    return gzip.compress(b"\n".join(_lines(recorder, detail)), _COMPRESSION, mtime=0)


def _lines(recorder: Recorder, detail: float) -> Iterator[bytes]:
    """The index, and then each of its series. Those with incidents share as many points as the rest."""
    fields = recorder.columns.fields
    share = int(detail * _POINTS / max(len(fields), 1))
    incidents = recorder.incidents.chosen(int(min(2 * detail, 1) * (WORST + LATEST)))
    troubled: dict[str, list[Incident]] = defaultdict(list)
    for incident in recorder.placed(incidents).values():
        troubled[incident.key].append(incident)
    keys = documents.ranked_keys(recorder, incidents)
    keys = keys[: max(2 * share // LEAST_BUCKETS, len({one.key for one in incidents.values()}))]
    yield msgspec.json.encode(documents.index(recorder, incidents, keys))

    close_ups, room = {}, share
    for name in incidents:
        if name in recorder.recent.close_ups and (room := room - len(recorder.recent.close_ups[name])) >= 0:
            close_ups[name] = recorder.recent.close_ups[name]
    for key in keys:
        own = troubled.get(key, [])
        peers = len(troubled) if own else len(keys) - len(troubled)
        buckets = min(max(share // (2 * peers), 1), MOST_BUCKETS)
        points = recorder.overview.points(key, buckets)
        yield msgspec.json.encode(documents.series(fields, points, own, close_ups))


def _plotly() -> Path:
    """Found without importing the package, which is slow."""
    package = importlib.util.find_spec("plotly")
    if not (package and package.origin):
        raise ModuleNotFoundError("No module named 'plotly'")
    return Path(package.origin).with_name("package_data") / "plotly.min.js"
