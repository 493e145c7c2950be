"""Detectors by name: our own, and anybody's river detector by its import path."""

import ast
import inspect
import sys
from collections.abc import Mapping
from difflib import get_close_matches
from pkgutil import resolve_name
from typing import Any

from stream_ad.detectors.protocol import Scorer
from stream_ad.errors import SettingsError
from stream_ad.plugins.adapter import RiverScorer

BUILT_IN = {
    "fusion": "stream_ad.detectors.fusion:Fusion",
    "kcm": "stream_ad.detectors.kcm:KCM",
    "sand": "stream_ad.detectors.sand:SAND",
    "discord": "stream_ad.plugins.discord:Discord",
}
# river documents that these detectors work only on scaled values.
_SCALERS = {
    "river.anomaly.hst.HalfSpaceTrees": "river.preprocessing:MinMaxScaler",
    "river.anomaly.svm.OneClassSVM": "river.preprocessing:StandardScaler",
}
_JSON_WORDS = {"true": True, "false": False, "null": None, "none": None}


def build_detector(name: str, params: Mapping[str, Any] | None = None) -> Scorer:
    """The detector that `--detector name` means, with `params` as given to `--set`."""
    factory = _find(name)
    arguments = {key: _literal(value) for key, value in (params or {}).items()}
    try:
        accepted = inspect.signature(factory).parameters
        _check_names(accepted, arguments)
        if "seed" in accepted and accepted["seed"].default is None:
            arguments.setdefault("seed", 0)  # the same input must give the same scores
        detector = factory(**arguments)
    except (TypeError, ValueError) as error:
        raise SettingsError(f"detector {name}: {error}") from error
    if hasattr(detector, "advance") and hasattr(detector, "layout"):
        return detector
    if not (hasattr(detector, "score_one") and hasattr(detector, "learn_one")):
        raise SettingsError(f"{name} is not an anomaly detector: it needs score_one and learn_one")
    if (scaler := _SCALERS.get(f"{type(detector).__module__}.{type(detector).__name__}")) and (
        "limits" not in arguments
    ):
        detector = resolve_name(scaler)() | detector
    return RiverScorer(name, detector)


def restorable(detector: Scorer) -> bool:
    """Whether all that the detector learns is plain arrays, which a checkpoint can hold."""
    return not any(dtype.hasobject for dtype in detector.layout(1).values())


def _find(name: str) -> Any:
    path = BUILT_IN.get(name.lower(), name)
    if "." not in path and ":" not in path:
        raise SettingsError(
            f"unknown detector {name!r}: choose from {', '.join(BUILT_IN)}, "
            "or give an import path such as river.anomaly.HalfSpaceTrees"
        )
    if path == name and "" not in sys.path:
        sys.path.append("")  # a user's module in the working folder, after everything installed
    try:
        factory = resolve_name(path)
    except SettingsError:
        raise
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise SettingsError(f"cannot import detector {name}: {error}") from error
    if not callable(factory):
        raise SettingsError(f"detector {name} must be a class, or a function that returns a detector")
    return factory


def _check_names(accepted: Mapping[str, inspect.Parameter], arguments: Mapping[str, Any]) -> None:
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        return
    for key in arguments:
        if key not in accepted:
            guess = get_close_matches(key, accepted, n=1)
            hint = f"did you mean {guess[0]}?" if guess else f"it takes {', '.join(accepted) or 'none'}"
            raise ValueError(f"it has no parameter {key!r}; {hint}")


def _literal(value: Any) -> Any:
    """
    >>> [_literal(text) for text in ("10", "1e-3", "true", "(0, 1)", "median")]
    [10, 0.001, True, (0, 1), 'median']
    """
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return _JSON_WORDS.get(value.lower(), value)
