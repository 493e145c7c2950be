import pytest
from stream_ad_connectors.files import reading, sorting, survey, text


@pytest.fixture
def save(tmp_path):
    def save(content, name="in.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_chunks(monkeypatch):
    """So that a few hundred rows span many chunks and piles."""
    monkeypatch.setattr(text, "_FIRST_BYTES", 500)
    for module in (text, reading, sorting):
        monkeypatch.setattr(module, "CHUNK_ROWS", 40)
    for module in (survey, sorting):
        monkeypatch.setattr(module, "MILESTONE_ROWS", 7)
