"""KCM on a stream: each event against a bounded reservoir of earlier ones."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from stream_ad.detectors.base import ASSESS, LEARN, Detector
from stream_ad.detectors.protocol import MISSING, OK, WARMING, Scored
from stream_ad.errors import SettingsError
from stream_ad.kernels.bandwidth import fit_bandwidth
from stream_ad.kernels.jit import allocating_kernel, kernel
from stream_ad.kernels.kcm import contract
from stream_ad.kernels.random import uniform
from stream_ad.kernels.scaling import MOMENTS, deviations, soften, track, z_score
from stream_ad.state import Layout, State

_FIRST_FIT = 16
_WARM_UP = 32  # the events after the first fit calibrate the score
_REFIT_EVERY = 2048
_PROBES = 48  # rows left out in turn at a refit
_STRANGE = 0.8  # about the top fifth of scores
_STRANGE_ADMITTED = 0.1  # enough that a rare but regular pattern gets a foothold
_LASTING = 32  # events over which mostly strange ones mean a change rather than an anomaly

_HEAD = np.dtype(
    [
        ("seen", "i8"),
        ("count", "i8"),
        ("fit_at", "i8"),
        ("bandwidth", "f8"),
        ("strange_share", "f8"),
        ("scores", MOMENTS),
    ]
)
_FIELD = np.dtype([("known", "i8"), ("centre", "f8"), ("scale", "f8")])


class KCM(Detector):
    """Kernel Contraction Matching: how far an event lies from the mean of similar, earlier events."""

    warm_up = _WARM_UP

    def __init__(self, size: int = 512, horizon: int = 4096, seed: int = 0) -> None:
        self.size, self.horizon, self.seed = size, horizon, seed
        super().__init__()

    def layout(self, width: int) -> Layout:
        return {
            "head": _HEAD,
            "fields": np.dtype((_FIELD, (width,))),
            "rows": np.dtype((np.float64, (width, self.size))),
            "reference": np.dtype((np.float32, (width, self.size))),
        }

    def _loop(self, state: State, width: int) -> tuple[Any, tuple[Any, ...]]:
        scratch = np.empty((2, self.size), np.float32), np.empty((2, width), np.float32), np.empty(1)
        return _advance, (
            state["head"],
            state["fields"],
            state["rows"],
            state["reference"],
            *scratch,
            self.horizon,
            self.seed,
        )


@allocating_kernel
def _refit(head, fields, rows, reference):
    count = head["count"]
    for j in range(len(fields)):
        origin = rows[j, 0]
        mean = square = 0.0
        for i in range(count):
            mean += (rows[j, i] - origin) / count
        for i in range(count):
            square += min(abs(rows[j, i] - origin - mean), 1e150) ** 2 / count
        fields[j]["centre"], fields[j]["scale"] = origin + mean, math.sqrt(square)
        for i in range(count):
            reference[j, i] = soften(deviations(rows[j, i] - fields[j]["centre"], fields[j]["scale"]), 1e3)
    head["bandwidth"] = fit_bandwidth(reference, count, max(1, count // _PROBES))
    head["fit_at"] = head["seen"] + min(head["seen"], _REFIT_EVERY)


@allocating_kernel
def _advance(
    heads, all_fields, all_rows, references, work, vectors, raw, horizon, seed, runs, values, gaps, out, mode
):
    query, residual = vectors[0], vectors[1]
    for run in range(len(runs)):
        slot = runs[run, 0]
        head, fields, rows, reference = heads[slot], all_fields[slot], all_rows[slot], references[slot]
        for t in range(runs[run, 1], runs[run, 2]):
            if mode & ASSESS:
                present = 0
                for j in range(len(fields)):
                    finite = math.isfinite(values[t, j])
                    present += finite
                    query[j] = (
                        soften(deviations(values[t, j] - fields[j]["centre"], fields[j]["scale"]), 1e3)
                        if finite and fields[j]["known"]
                        else 0
                    )
                    residual[j] = 0
                fitted = head["seen"] >= _FIRST_FIT
                raw[0] = (
                    contract(reference, head["count"], query, head["bandwidth"], work, residual)
                    if fitted
                    else 0.0
                )
                status = MISSING if not present else OK if head["seen"] >= _WARM_UP else WARMING
                out.status[t] = status
                out.score[t] = out.evidence[t, 0] = (
                    soften(z_score(head["scores"], raw[0]), 10.0) if status == OK else 0.0
                )
                out.spans[t, 0] = 1
                for j in range(len(fields)):
                    out.expected[t, j] = (
                        fields[j]["centre"] + (np.float64(query[j]) - residual[j]) * fields[j]["scale"]
                        if fitted
                        else np.nan
                    )
                    out.blame[t, j] = abs(residual[j])
            if mode & LEARN and out.status[t] != MISSING:
                if head["seen"] >= _FIRST_FIT:
                    track(head["scores"], raw[0], 1024.0)
                head["seen"] += 1
                size = rows.shape[1]
                strange = out.score[t] > _STRANGE
                head["strange_share"] += (strange - head["strange_share"]) / _LASTING
                chance = size / min(head["seen"], horizon)
                if head["strange_share"] > 0.6:
                    chance = 1.0
                elif strange:
                    chance = min(chance, 1.0) * _STRANGE_ADMITTED
                if uniform(head["seen"], 2 * seed) < chance:
                    i = (
                        head["count"]
                        if head["count"] < size
                        else int(uniform(head["seen"], 2 * seed + 1) * size)
                    )
                    head["count"] = max(head["count"], i + 1)
                    for j in range(len(fields)):
                        finite = math.isfinite(values[t, j])
                        if finite and not fields[j]["known"]:
                            fields[j]["known"], fields[j]["centre"] = 1, values[t, j]
                            for k in range(size):
                                rows[j, k] = values[t, j]
                        rows[j, i] = values[t, j] if finite else fields[j]["centre"]
                        reference[j, i] = query[j]
                if head["seen"] >= max(head["fit_at"], _FIRST_FIT):
                    _refit(head, fields, rows, reference)
