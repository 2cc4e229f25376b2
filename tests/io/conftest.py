import pytest

from resample_kit.io.reading import read_table


@pytest.fixture
def read_content(tmp_path):
    """Return a function that writes `content` to a file and reads it with `read_table`."""

    def write_and_read_table(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return write_and_read_table
