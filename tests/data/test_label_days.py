"""A search's label is still open for `label_days`, so a fold leaves that much time out."""

import pytest
import yaml

import toy
from foldstack.cache.store import Store
from foldstack.competitions.car_rental import stand_in, world
from foldstack.config.competition import Competition
from foldstack.data.loading import load_data
from foldstack.ranking.log_folder import LogFolder
from foldstack.ranking.logs import DAY


@pytest.mark.parametrize(("keys", "days"), [({}, 7), ({"label_days": 12}, 12)])
def test_ranking_folds_and_the_holdout_wait_for_the_labels(tmp_path, keys, days):
    tables = stand_in.draw_tables(world.make_world(0.004), 0.004)
    frames = {"train": tables["searches"], "events": tables["events"], "cars": tables["cars"]}
    shipped = yaml.safe_load((toy.ROOT / "conf/competition/car_rental.yaml").read_text())
    logs = shipped["logs"] | keys | {"blocks": {}, "booked_only": False}
    changes = {"logs": logs, "test": False, "cv": shipped["cv"] | {"holdout": 0.1}}
    store = Store(tmp_path)
    data = load_data(LogFolder(Competition.model_validate(shipped | changes), frames, store), store)
    time = data.train.read()["search_time"].to_numpy()
    assert len(data.folds.validating) == 4
    for split in data.folds.validating:
        assert days < (time[split.valid].min() - time[split.train].max()) / DAY < days + 3
