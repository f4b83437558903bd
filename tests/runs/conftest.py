import numpy as np
import polars as pl
import pytest

import toy


@pytest.fixture
def project(tmp_path):
    """A user's folder with a child table, a block and shop.yaml. Gives a function that runs it."""
    data = toy.write(tmp_path / "data")
    random, rows = np.random.default_rng(0), toy.table()
    owner = random.integers(rows.height, size=1500)
    amount = (random.normal(size=1500) + rows["target"].to_numpy()[owner]).round(3)
    pl.DataFrame({"id": owner, "amount": amount}).write_csv(data / "orders.csv")
    (tmp_path / "mine.py").write_text(
        "import polars as pl\ndef f(rows): return rows.select(gap=(pl.col('x') - 1).abs())\n"
    )
    (tmp_path / "shop.yaml").write_text(
        "tables: {orders: {file: orders.csv, key: id}}\nblocks: {gap: {_target_: mine.f}}\n"
    )

    def run(*overrides, **keys):
        return toy.run(tmp_path, *overrides, competition=tmp_path / "shop.yaml", threads=1, **keys)

    return run
