import warnings

import pytest

from nadekit._errors import DataWarning
from nadekit._files.common.request import ReadOptions
from nadekit._files.reading import read_file


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(write):
    """Read text, bytes or a path. The table's `notes` are all that the reader said."""

    def read(content, name="data.csv", *, kinds=None, known=None, **options):
        path = write(content, name) if isinstance(content, str | bytes) else content
        with warnings.catch_warnings(record=True, action="always") as caught:
            table = read_file(path, ReadOptions(**options), kinds=kinds, known=known)
        assert all(warning.category is DataWarning for warning in caught), list(map(str, caught))
        table.notes = "\n".join(str(warning.message) for warning in caught)
        return table

    return read
