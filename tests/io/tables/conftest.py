import pytest

from hebbkit.io.tables import read_table
from hebbkit.io.tables.formats import text


@pytest.fixture
def read_content(tmp_path):
    """Return a function that writes text or bytes to a file, and reads it as a table."""

    def read_content(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read_content


@pytest.fixture
def set_chunk_size(monkeypatch):
    """Return a function that sets the number of characters in a chunk of text."""
    return lambda size: monkeypatch.setattr(text, "CHUNK_CHARACTERS", size)
