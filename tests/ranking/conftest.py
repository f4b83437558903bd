import pytest
import yaml

import toy
from foldstack.cache.store import Store
from foldstack.competitions.car_rental import stand_in, world
from foldstack.config.competition import Competition
from foldstack.ranking.log_folder import LogFolder

SCALE = 0.004


@pytest.fixture(scope="session")
def market():
    """About 4,000 generated events, with the later half of the searches as the test."""
    tables = stand_in.draw_tables(world.make_world(SCALE), SCALE)
    searches = tables.pop("searches").vstack(tables.pop("test_searches"))
    half = searches.height // 2
    return tables | {"train": searches[:half], "test": searches[half:]}


@pytest.fixture(scope="session")
def quick_logs():
    return {"snapshots": {"first": 600, "growth": 1.0}, "embedding": {"passes": 2}}


@pytest.fixture(scope="module")
def open_logs(tmp_path_factory, quick_logs):
    """A folder of frames under the shipped YAML, with `logs` keys and others changed."""
    shipped = yaml.safe_load((toy.ROOT / "conf/competition/car_rental.yaml").read_text())
    store = Store(tmp_path_factory.mktemp("store"))

    def open_folder(frames, logs=None, **keys):
        competition = shipped | {"logs": shipped["logs"] | quick_logs | (logs or {})} | keys
        return LogFolder(Competition.model_validate(competition), frames, store)

    return open_folder
