import numpy as np
import pytest

import foldstack
import toy

pytestmark = pytest.mark.slow

TREES = {"model": "lightgbm", "cv": {"folds": 2}, "threads": 1}
FEW = "model.params.n_estimators=8"


@pytest.fixture(autouse=True)
def data(tmp_path):
    toy.write(tmp_path / "data")


def test_seeds_average_the_single_seeds_runs_from_the_cache(tmp_path):
    singles = [toy.run(tmp_path, FEW, f"model.seed={seed}", **TREES) for seed in range(3)]
    assert not singles[0].submission.equals(singles[1].submission)
    three = toy.run(tmp_path, FEW, seeds=3, **TREES)
    model = three.scores["models"]["lightgbm"]
    assert (model["seeds"], model["cached"]) == (3, True)
    assert three.oof["fold"].equals(singles[0].oof["fold"])
    for table, column in (("oof", "lightgbm"), ("submission", "target")):
        mean = np.mean([getattr(single, table)[column] for single in singles], axis=0)
        np.testing.assert_allclose(getattr(three, table)[column], mean, rtol=1e-6)
    elsewhere = foldstack.run(three.folder, output_dir=tmp_path / "new")
    assert elsewhere.submission.equals(three.submission)
    assert toy.run(tmp_path, step="predict").submission.equals(three.submission)


def test_a_model_that_ignores_its_seed_keeps_one(tmp_path):
    one, many = toy.run(tmp_path, threads=1), toy.run(tmp_path, threads=1, seeds=50)
    assert many.submission.equals(one.submission)
    assert len(list(tmp_path.glob("out/models/*/linear_folds/*"))) == 2 * 5


def test_a_budget_records_the_seeds_that_it_had_time_for(tmp_path):
    done = toy.run(tmp_path, FEW, seeds=100_000, time_budget=8, **TREES)
    assert done.scores["models"]["lightgbm"].get("seeds", 1) < 100_000
    again = toy.run(tmp_path, FEW, seeds=100_000, time_budget=8, **TREES)
    repeated = foldstack.run(done.folder, output_dir=tmp_path / "out")
    assert again.submission.equals(done.submission)
    assert repeated.submission.equals(done.submission)


def test_a_sweeps_winner_gets_the_seeds(tmp_path):
    words = FEW, "sweep.trials=2"
    toy.run(tmp_path, *words, sweep="random", **TREES)
    winner = toy.run(tmp_path, *words, sweep="random", seeds=2, **TREES)
    assert winner.scores["models"]["lightgbm"]["seeds"] == 2
