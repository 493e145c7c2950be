import os
from importlib import import_module

import pytest


def optional(name):
    """A heavy package: its tests are skipped without it, except in CI."""
    return import_module(name) if os.environ.get("CI") == "true" else pytest.importorskip(name)


@pytest.fixture(scope="session")
def torch():
    return optional("torch")


@pytest.fixture(scope="session")
def dtaianomaly():
    optional("dtaianomaly.anomaly_detection")  # which loads `windowing` too
    return optional("dtaianomaly")
