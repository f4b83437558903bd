import pytest

from foldstack.cache.store import Store
from foldstack.config.competition import Competition
from foldstack.data.files import DataFolder
from foldstack.data.loading import load_data


@pytest.fixture
def decide(tmp_path):
    """Save frames under their file names in data/, and open them as `competition=custom` does."""

    def decide(files, **keys):
        data = tmp_path / "data"
        data.mkdir(exist_ok=True)
        for name, frame in files.items():
            frame.write_csv(data / f"{name}.csv")
        store = Store(tmp_path / "store")
        return load_data(DataFolder(Competition(data_dir=str(data), **keys), {}, store), store)

    return decide
