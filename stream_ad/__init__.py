"""Streaming anomaly detection with no tuning and no labels."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that a river loop pays for no file or Kafka library.
_HOMES = {
    "Alarms": "alerts",
    "Fusion": "detectors.fusion",
    "KCM": "detectors.kcm",
    "SAND": "detectors.sand",
    "Settings": "settings",
    "run": "api",
    "score": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
