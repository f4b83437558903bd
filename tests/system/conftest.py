"""One small project, with the results of undisturbed commands to hold the disturbed ones to."""

import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import toy

YAML = """
name: shop
cv: {folds: 2}
tables: {orders: {file: orders.csv, key: id}}
blocks: {gap: {_target_: shop_blocks.gap}}
fold_steps:
  city: {_target_: foldstack.fold_steps.target_encoding.TargetEncoding, columns: [city]}
stand_in: {_target_: shop_files.write, scale: 1}
"""
BLOCKS = "import polars as pl\ndef gap(rows): return rows.select(gap=(pl.col('x') - 1).abs())\n"
FILES = "import toy\ndef write(folder, scale): toy.write(folder, toy.table(int(400 * scale)))\n"
JOBS = {
    "job": {},
    "booster": {"model": "lightgbm", "words": ["model.params.learning_rate=0.5"]},
    "predict": {"step": "predict", "run": "first"},
    "scorecard": {"step": "scorecard"},
    "eda": {"step": "eda"},
    "sweep": {"sweep": "random", "words": ["sweep.trials=3", "sweep.space.max_iter=[5,9,20]"]},
    "demo_data": {"step": "demo_data"},
}
PRODUCTS = {"eda": "eda.html", "demo_data": "train.csv"}


@dataclass(frozen=True)
class Shop:
    """A user's folder, with the files in data/ and the results in out/."""

    folder: Path

    @property
    def data(self):
        return self.folder / "data"

    @property
    def out(self):
        return self.folder / "out"

    def run(self, job="job", **keys):
        keys = {"competition": self.folder / "shop.yaml", "threads": 1} | JOBS[job] | keys
        return toy.run(self.folder, *keys.pop("words", ()), **keys)

    def product(self, job="job", **keys):
        """The bytes of the file that the job is run for."""
        return (self.run(job, **keys).folder / PRODUCTS.get(job, "submission.csv")).read_bytes()

    def files(self, pattern):
        """Each finished file under out/, with its bytes and when it was written."""
        matches = (file for file in self.out.glob(pattern) if file.is_file())
        return {
            file: (file.read_bytes(), file.stat().st_mtime_ns)
            for file in matches
            if not any(part.startswith(".") for part in file.relative_to(self.out).parts)
        }

    def finished(self):
        """What no fault may take away: runs, and fold models."""
        return self.files("submissions/**/*") | self.files("models/*/*_folds/*/*")

    def unfinished(self):
        return list(self.out.rglob(".unfinished-*"))

    def copy(self, folder):
        return Shop(shutil.copytree(self.folder, folder))


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"))
    toy.write(shop.data, rows := toy.table())
    random = np.random.default_rng(0)
    owner = random.integers(rows.height, size=1500)
    amount = (random.normal(size=1500) + rows["target"].to_numpy()[owner]).round(3)
    pl.DataFrame({"id": owner, "amount": amount}).write_csv(shop.data / "orders.csv")
    sample = rows.tail(100).select("id", target=pl.lit(0.5))
    sample.write_csv(shop.data / "sample_submission.csv")
    (shop.folder / "shop.yaml").write_text(YAML)
    (shop.folder / "shop_blocks.py").write_text(BLOCKS)
    (shop.folder / "shop_files.py").write_text(FILES)
    return shop


@pytest.fixture(scope="session")
def trained(untrained, tmp_path_factory):
    shop = untrained.copy(tmp_path_factory.mktemp("trained") / "shop")
    shop.run(run="first")
    return shop


@pytest.fixture(scope="session")
def undisturbed(trained, tmp_path_factory):
    """Gives a job's product."""
    return cache(trained.copy(tmp_path_factory.mktemp("undisturbed") / "shop").product)


@pytest.fixture
def shop(trained, tmp_path):
    """With the run `first` and its cache."""
    return trained.copy(tmp_path / "shop")


@pytest.fixture
def cold(shop):
    """With the run `first` and no cache."""
    for kind in ("features", "models"):
        shutil.rmtree(shop.out / kind)
    return shop
