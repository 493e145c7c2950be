"""Accuracy on labelled series, as `stream-ad eval` measures it: `python -m benchmarks.accuracy FOLDER`.

FOLDER holds one folder of CSV files for each suite. Beside NAB's, each has an `index.csv` with every
file's `max_buffer` for VUS-PR and, for UCR's, the length `train` of its clean start. The first row is
Fusion as shipped, the next each leave out one of its parts, and the last are other detectors.
"""

import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from stream_ad import KCM, SAND, Fusion, Settings
from stream_ad.alerts import Alerter
from stream_ad.detectors.fusion import VIEWS
from stream_ad.detectors.protocol import Scorer
from stream_ad.evaluation.labelled import Labelled, read_labelled
from stream_ad.evaluation.metrics import spans
from stream_ad.evaluation.trial import run_trial, score, summarise
from stream_ad.plugins import build_detector

KINDS = ("level", "shape", "roughness", "bending", "envelope")
PARTS = [*(f"{KINDS[view.kind]} of {view.span or 'a period'}" for view in VIEWS), "SAND", "the whole row"]


@cache
def suite(folder: Path) -> list[tuple[Labelled, dict]]:
    index = folder / "index.csv"
    rows = (
        pl.read_csv(index).to_dicts() if index.exists() else [{"file": p.name} for p in folder.glob("*.csv")]
    )
    return [(next(read_labelled(str(folder / row["file"]), Settings())), row) for row in rows]


def figures(folder: Path, detector: Scorer, settled: bool) -> tuple[float | None, float | None]:
    """VUS-PR and the NAB score."""
    trials = [
        run_trial(s, detector, Alerter(), settled, row.get("max_buffer", 0)) for s, row in suite(folder)
    ]
    summary = summarise(trials)
    return summary.vus_pr, summary.nab


def top_hits(folder: Path, detector: Scorer) -> float:
    """The UCR archive's rule: the highest score after the clean start is at or near the anomaly."""
    hits = []
    for series, row in suite(folder):
        scores = score(series.events, detector, Alerter(), settled=True)[0]["score"].to_numpy()
        peak = row["train"] + scores[row["train"] :].argmax()
        hits.append(any(a - max(100, b - a) <= peak <= b + max(100, b - a) for a, b in spans(series.label)))
    return float(np.mean(hits))


def detectors() -> Iterator[tuple[str, Scorer]]:
    yield "Fusion", Fusion()
    for index, part in enumerate(PARTS):
        ablated = Fusion()
        ablated._weights = Fusion._weights * (np.arange(len(PARTS)) != index)[:, None]
        yield f"Without {part}", ablated
    yield "KCM alone", KCM()
    yield "SAND alone", SAND()
    yield "river's HalfSpaceTrees", build_detector("river.anomaly.HalfSpaceTrees")


def main(data: Path) -> None:
    print("| | nab | series | series, causal | ucr | shapes | multivariate | servers |\n" + "|---" * 8 + "|")
    for name, detector in detectors():
        row = [
            *(figures(data / "series", detector, settled)[0] for settled in (True, False)),
            top_hits(data / "ucr", detector),
            *(figures(data / folder, detector, True)[0] for folder in ("shapes", "multivariate", "servers")),
        ]
        nab = figures(data / "nab", detector, False)[1]
        print(f"| {name} | {nab:.1f} |", *(f"{figure:.3f} |" for figure in row), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
