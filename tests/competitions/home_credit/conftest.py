import pytest

from foldstack.competitions.home_credit import stand_in


@pytest.fixture(scope="session")
def stand_in_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home_credit")
    stand_in.write(folder, scale=0.015)
    return folder
