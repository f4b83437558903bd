import pytest

from foldstack.competition import Competition
from foldstack.contest import open_contest
from foldstack.raw_files import Folder
from foldstack.store import Store


@pytest.fixture
def decide(tmp_path):
    """Save frames under their file names in data/, and open them as `competition=custom` does."""

    def decide(files, **keys):
        data = tmp_path / "data"
        data.mkdir(exist_ok=True)
        for name, frame in files.items():
            frame.write_csv(data / f"{name}.csv")
        store = Store(tmp_path / "store")
        return open_contest(Folder(Competition(data_dir=str(data), **keys), {}, store), store)

    return decide
