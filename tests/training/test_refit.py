"""A model's fit on all rows, which predicts new rows together with its folds' fits."""

import numpy as np
import pytest

import toy


@pytest.fixture
def run(tmp_path):
    toy.write(tmp_path / "data", toy.table(kind="regression"))
    return lambda *keys, **more: toy.run(tmp_path, "cv.folds=3", *keys, **more)


def test_it_has_half_the_weight_and_leaves_the_oof_values_alone(run):
    folds, refit, both = run(), run("cv.refit=true"), run("model.refit=true")
    halves = [each.submission["target"].to_numpy() for each in (folds, refit)]
    assert np.abs(halves[0] - halves[1]).max() > 1e-4
    np.testing.assert_allclose(both.submission["target"], np.mean(halves, axis=0), rtol=1e-7)
    assert both.oof.equals(folds.oof)
    assert run(step="predict", test="test.csv").submission.equals(both.submission)
    assert run("model.refit=true", "cv.refit=false").submission.equals(folds.submission)


def test_it_gives_no_pseudo_labels_as_it_has_seen_the_validation_rows(run):
    run(run="folds")
    run("model.refit=true", run="both")
    assert run(pseudo_labels="both").oof.equals(run(pseudo_labels="folds").oof)
