"""The examples in docs/, run as they are written there."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import toy
from foldstack import UserError


def examples(page):
    """Each fenced example's language and text, with the file that the words before it name."""
    text = (toy.ROOT / "docs" / page).read_text(encoding="utf-8")
    for before, language, body in re.findall(r"(.*?)```(\w+)\n(.*?)```", text, re.DOTALL):
        files = re.findall(r"this (?:as|to) `(.+?)`", before)
        yield language, body, files[-1] if files else None


def example(page, holding):
    return next(body for _, body, _ in examples(page) if holding in body)


def test_the_walkthrough_goes_from_a_zip_to_a_submission_with_the_users_feature(cli, tmp_path):
    random = np.random.default_rng(0)
    debt, income = random.lognormal(size=(2, 500)).round(3)
    default = (np.log(debt / income) + random.normal(size=500) > 0).astype(int)
    loans = pl.DataFrame({"loan_id": range(500), "debt": debt, "income": income, "bad": default})
    test = loans.tail(100).drop("bad")
    files = {
        "train": loans.head(400),
        "test": test,
        "sample_submission": test.select("loan_id", bad=0).reverse(),
        "payments": pl.DataFrame({"loan_id": random.integers(500, size=900), "paid": range(900)}),
    }
    (tmp_path / "packed").mkdir()
    for name, frame in files.items():
        frame.write_csv(tmp_path / f"packed/{name}.csv")
    shutil.make_archive("loans", "zip", "packed")
    test.head(7).write_csv("test_b.csv")

    for _, body, file in examples("new_competition.md"):
        if file:
            with Path(file).open("a", encoding="utf-8") as written:
                written.write(body)
        for line in [] if file else body.splitlines():
            quicker = ["threads=1", "cv.folds=2", *(["model=linear"] if "preset=" in line else [])]
            assert cli(*shlex.split(line)[2:], *quicker)[::2] == (0, ""), line
    submission = pl.read_csv("submissions/loans/final/submission.csv")
    assert submission["loan_id"].equals(files["sample_submission"]["loan_id"])
    assert roc_auc_score(default[submission["loan_id"]], submission["bad"]) > 0.75
    assert "debt_to_income" in Path("submissions/loans/final/report.html").read_text("utf-8")


def test_meal_delivery_runs_from_its_yaml_with_look_ups_and_time_folds(real_data, tmp_path):
    (file := tmp_path / "meal_delivery.yaml").write_text(example("features.md", "num_orders"))
    keys = {"competition": file, "data_dir": real_data / "meal_delivery", "threads": 1}
    features = toy.run(tmp_path, step="features", **keys).table["feature"]
    assert {"cuisine", "op_area"} <= set(features)
    weeks = pl.read_csv(real_data / "meal_delivery/relational_main.csv")["week"]
    result = toy.run(tmp_path, **keys)
    oof = result.oof.with_columns(weeks).drop_nulls("fold")
    spans = oof.group_by("fold").agg(first=pl.min("week"), last=pl.max("week")).sort("fold")
    assert (spans["first"][1:] > spans["last"][:-1]).all()
    truth, predicted = (oof[name].log1p().to_numpy() for name in ("target", "stack"))
    assert result.score == pytest.approx(np.sqrt(np.mean((truth - predicted) ** 2)), rel=1e-4)
    assert result.score < 0.7 * truth.std()


def test_the_cutoff_block_and_fold_step_run_and_an_edited_step_is_refused(tmp_path):
    random, day = np.random.default_rng(0), pl.col("day").cast(pl.Date)
    rows = toy.table().rename({"x": "income"})
    rows = rows.with_columns(customer_id=pl.col("id") % 50, applied_on=pl.col("id").cast(pl.Date))
    data = toy.write(tmp_path / "data", rows)
    events = pl.DataFrame({"order_id": range(600), "day": random.integers(400, size=600)})
    events.select(
        "order_id",
        customer_id=random.integers(50, size=600),
        placed_on=day,
        amount=random.integers(200, size=600),
        status=pl.lit("late"),
    ).write_csv(data / "orders.csv")
    events.select("order_id", shipped_on=day).write_csv(data / "items.csv")
    parts = [example("features.md", word) for word in ("cutoff:", "blocks:", "Percentile,")]
    (tmp_path / "shop.yaml").write_text("".join(parts))
    (tmp_path / "shop_features.py").write_text(example("features.md", "def big_orders"))
    (step := tmp_path / "shop_steps.py").write_text(example("features.md", "class Percentile"))

    keys = {"competition": tmp_path / "shop.yaml", "threads": 1}
    batch = toy.run(tmp_path, **keys)
    report = (batch.folder / "report.html").read_text("utf-8")
    assert "income_percentile" in report
    assert "big_orders" in report
    alone = toy.run(tmp_path, step="predict", test=rows.tail(1), **keys).submission
    assert alone["target"][0] == pytest.approx(batch.submission["target"][-1], abs=1e-6)
    step.write_text(step.read_text().replace("np.searchsorted", "-np.searchsorted"))
    with pytest.raises(UserError, match="code of rank has changed"):
        toy.run(tmp_path, step="predict", **keys)
