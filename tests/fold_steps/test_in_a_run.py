import re

import numpy as np
import polars as pl
import pytest

import toy


def test_the_manuals_example_trains_and_a_saved_run_predicts_one_row_as_in_a_batch(tmp_path):
    manual = (toy.ROOT / "docs/toolbox.md").read_text(encoding="utf-8")
    (file := tmp_path / "shop.yaml").write_text(re.findall(r"```yaml\n(.*?)```", manual, re.S)[0])
    coded = pl.when(pl.col("id") % 9 == 0).then(-999).otherwise("x")
    grade = pl.col("z").clip(-2, 1).floor().replace_strict([-2, -1, 0, 1], list("ABCD"))
    region = pl.col("city").replace("Graz", "-")
    rows = toy.table().select("id", "noise", "target", income=coded, grade=grade, region=region)
    toy.write(tmp_path / "data", rows)

    keys = {"competition": file, "threads": 1}
    batch = toy.run(tmp_path, "cv.folds=2", model="logistic_l2", metric="auc", **keys)
    assert batch.score > 0.8
    assert batch.scores["tables"]["choose, fold 0"]["added"][:2] == ["income", "grade"]
    alone = toy.run(tmp_path, step="predict", test=rows.tail(1), **keys).submission
    assert alone["target"][0] == pytest.approx(batch.submission["target"][-1], abs=1e-6)


@pytest.mark.slow
def test_the_uci_study_gives_the_published_accuracies(real_data, tmp_path):
    """Without the SVM, which takes ten times as long as the rest."""
    keys = {"competition": None, "experiment": "uci_study", "model": None, "threads": 1}
    result = toy.run(tmp_path, "models.svm=null", data_dir=real_data / "uci_credit", **keys)
    measured = {name: model["oof"] for name, model in result.scores["models"].items()}
    published = {"decision_tree": 0.8113, "random_forest": 0.7994, "knn": 0.8036}
    assert measured == pytest.approx(published, abs=0.005)


def test_in_the_fraud_study_under_sampling_gives_more_false_positives_on_the_same_test_rows(
    tmp_path,
):
    keys = {"competition": None, "experiment": "fraud_study", "model": None, "threads": 1}
    result = toy.run(tmp_path, "demo.scale=0.02", data_dir=None, **keys)
    tables = result.scores["threshold_tables"]
    assert len(tables) == 11
    sizes = {sum(row[k] for k in ("tp", "fp", "fn", "tn")) for t in tables.values() for row in t}
    assert sizes == {np.ceil(0.3 * result.scores["rows"])}
    assert tables["under_sampled_c_1"][4]["fp"] > 10 * tables["all_rows_c_1"][4]["fp"]
