import tempfile

import pytest


@pytest.fixture(autouse=True)
def private_temporary_folder(tmp_path, monkeypatch):
    """Bad records with no sink go to a temporary file, which tests should not leave behind."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
