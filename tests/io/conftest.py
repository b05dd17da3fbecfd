import pytest

from fedsc.io import ReadOptions, read_table


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "clinic.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadOptions(**options))

    return read
