import pytest

from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.reading import read_table
from foldstack.data.tables.sources import Source


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Save text or bytes as train.csv and read it, giving the frame and its schema."""

    def load(content, like=None, **options):
        path = tmp_path_factory.mktemp("table") / "train.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(Source(path), ReadOptions(**options), like)[:2]

    return load


@pytest.fixture(scope="module")
def column(load):
    """Read cells as column x of a file, giving its values."""

    def column(cells, trained_on=None, separator=",", **options):
        def text(values):
            rows = (f'{row}{separator}"{value}"\n' for row, value in enumerate(values))
            return f"row{separator}x\n" + "".join(rows)

        like = load(text(trained_on))[1] if trained_on else None
        return load(text(cells), like, **options)[0]["x"].to_list()

    return column
