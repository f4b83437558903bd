"""Small generated files for the manual's commands, written into the working folder."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl

import foldstack
import toy
from foldstack.data.stand_in import MARKER
from scorecard.loan_book import make_loans

STAND_IN_SCALES = {
    "home_credit": 0.001, "used_car": 0.002, "loan_default": 0.0005, "uci_credit": 0.01,
    "credit_fraud": 0.03, "car_rental": 0.003,
}  # fmt: skip


def write(folder, **tables):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.write_csv(Path(folder, f"{name}.csv"))


def loans():
    """500 loans, which go bad where the debt is high for the income."""
    random = np.random.default_rng(0)
    debt, income = random.lognormal(size=(2, 500)).round(3)
    bad = (np.log(debt / income) + random.normal(size=500) > 0).astype(int)
    return pl.DataFrame({"loan_id": range(500), "debt": debt, "income": income, "bad": bad})


def write_loans_zip():
    rows, random = loans(), np.random.default_rng(0)
    test = rows.tail(100).drop("bad")
    sample = test.select("loan_id", bad=0).reverse()
    payments = pl.DataFrame({"loan_id": random.integers(500, size=900), "paid": range(900)})
    write("packed", train=rows.head(400), test=test, sample_submission=sample, payments=payments)
    shutil.make_archive("loans", "zip", "packed")
    test.head(7).write_csv("test_b.csv")


def crabs():
    """700 crabs, whose age in whole months follows their size."""
    random = np.random.default_rng(0)
    length, shell, luck = random.normal(size=(3, 700)).round(3)
    age = (10 + 2 * length + shell + luck).round().astype(int)
    return pl.DataFrame({"id": range(700), "Length": length, "Shell": shell, "Age": age})


def write_playground():
    train, test, original = crabs()[:300], crabs()[300:500].drop("Age"), crabs()[500:]
    write("crabs", train=train, test=test, sample_submission=test.select("id", Age=10))
    shutil.make_archive("playground", "zip", "crabs")
    original.drop("id").write_csv("original.csv")


def applicants():
    """Loans with the other columns that the pages name."""
    number = pl.col("loan_id")
    return loans().with_columns(
        customer=number % 97,
        week=number // 25,
        age=20 + number * 7 % 45,
        region=pl.Series(toy.CITIES * 125),
        grade=pl.Series(list("ABCDA") * 100),
    )


def write_applicants():
    rows = applicants()
    write("applicants", train=rows.head(400), test=rows.tail(100).drop("bad"))
    rows.tail(5).drop("bad").write_csv("new_rows.csv")


def write_loan_book():
    """Two years of loans with their outcomes, and later ones for monitoring."""
    names = {"年龄": "age", "debt/income": "debt_ratio"}
    make_loans(2000).rename(names).write_csv("loan_book.csv")
    make_loans(300, seed=1).rename(names).write_csv("later_loans.csv")


def write_shop():
    """Gives the main table."""
    random, day = np.random.default_rng(0), pl.col("day").cast(pl.Date)
    number = pl.col("id")
    rows = toy.table().rename({"x": "income", "z": "age", "city": "post_code"})
    rows = rows.with_columns(customer_id=number % 50, applied_on=number.cast(pl.Date))
    events = pl.DataFrame({"order_id": range(600), "day": random.integers(400, size=600)})
    orders = events.select(
        "order_id",
        customer_id=random.integers(50, size=600),
        placed_on=day,
        amount=random.integers(200, size=600),
        status=pl.lit("late"),
    )
    items = events.select("order_id", shipped_on=day)
    write(toy.write(Path("shop"), rows), orders=orders, items=items)
    return rows


def write_meals():
    center, meal = np.random.default_rng(0).integers(5, size=(2, 300))
    keys = {"id": range(300), "week": np.arange(300) // 10, "center_id": center, "meal_id": meal}
    write(
        "meals",
        relational_main=pl.DataFrame({**keys, "num_orders": 20 + 7 * center * meal}),
        fulfilment_center_info=pl.DataFrame({"center_id": range(5), "op_area": range(2, 7)}),
        meal_info=pl.DataFrame({"meal_id": range(5), "cuisine": list("ABABC")}),
    )


def write_chinese():
    rows = applicants().select(
        编号="loan_id",
        负债="debt",
        收入="income",
        城市=pl.Series(["北京", "上海"] * 250),
        是否违约="bad",
    )
    test = rows.tail(100).drop("是否违约")
    files = {
        "训练集": rows.head(400),
        "测试集A": test.head(60),
        "提交示例": test.head(60).select("编号", 是否违约=0.5),
    }
    Path("比赛数据").mkdir()
    for name, table in files.items():
        Path("比赛数据", f"{name}.csv").write_bytes(table.write_csv().encode("gbk"))
    Path("测试集B.csv").write_bytes(test.tail(40).write_csv().encode("gbk"))


def write_stand_ins():
    """Without their marker, so that runs go where the pages say that real ones do."""
    for name, scale in STAND_IN_SCALES.items():
        demo = {"scale": scale, "dir": f"data/{name}"}
        foldstack.run(name, "~preset", step="demo_data", demo=demo)
        Path("data", name, MARKER).unlink()


def write_fleet():
    """The car-rental stand-in under the other names that docs/ranking.md maps."""
    read = {file.stem: pl.read_csv(file) for file in Path("data/car_rental").glob("*.csv")}
    words = {"click": "view", "booking": "reserved"}
    write(
        "fleet",
        queries=read["searches"].rename({"search_id": "query", "shown": "results"}),
        actions=read["events"]
        .with_columns(pl.col("action").replace(words))
        .rename({"car_id": "vehicle", "time": "ts"}),
        cars=read["cars"].with_columns(fuel=pl.col("type").str.len_chars() % 2),
    )


def write_trivago():
    """Sessions of a look at a hotel and a click-out on it, in the challenge's columns."""
    random, events = np.random.default_rng(0), []
    for session in range(200):
        hotels = random.choice(30, size=6, replace=False).astype(str)
        prices = "|".join(random.integers(40, 200, size=6).astype(str))
        look = {"action_type": "interaction item image", "impressions": None, "prices": None}
        out = {"action_type": "clickout item", "impressions": "|".join(hotels), "prices": prices}
        shared = {"session_id": f"s{session}", "city": "Graz, Austria", "device": "mobile"}
        shared["reference"] = str(random.choice(hotels))
        for step, action in enumerate((look, out), 1):
            when = {"timestamp": 1_541_000_000 + 600 * session + step, "step": step}
            events.append(shared | action | when)
    write("data/trivago", events=pl.DataFrame(events))
