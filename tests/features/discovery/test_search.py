"""Small folders in the shapes of well-known competitions, given no YAML."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import yaml

import foldstack
from foldstack import UserError
from foldstack.cache.source_code import allow_imports_from
from foldstack.commands.stages import load_data

ROWS, TRAINING = 90, 60


def days(numbers):
    return [date(2020, 1, 1) + timedelta(days=int(number)) for number in numbers]


def make_rows(random, **more):
    columns = {name: random.normal(size=ROWS).round(3) for name in ("size", "price", "rate")}
    ids = random.permutation(ROWS) + 1000
    return pl.DataFrame({"id": ids, **columns, **more, "bought": random.integers(2, size=ROWS)})


def split(rows, suffix=""):
    test = rows[TRAINING:].drop("bought")
    return {
        f"train{suffix}": rows[:TRAINING],
        f"test{suffix}": test,
        "sample_submission": test.select(pl.first(), bought=0.5),
    }


def make_events(random, rows, count=400, **more):
    kinds = random.choice(["call", "mail", "visit"], count)
    owners = random.choice(rows["id"][1:], count)
    return pl.DataFrame(
        {"id": owners, "kind": kinds, "cost": random.integers(9, size=count), **more}
    )


def make_sales(random):
    grid = pl.DataFrame({"date": days(range(30))})
    for name, levels in {"store_nbr": [1, 2, 3], "family": ["eggs", "milk"]}.items():
        grid = grid.join(pl.DataFrame({name: levels}), how="cross", maintain_order="left_right")
    rows = grid.with_row_index("id").with_columns(sales=random.random(grid.height))
    return {"train": rows[:144], "test": rows[144:].drop("sales")}


def test_levels_are_counted_and_summed_as_training_chose_them(download, random):
    rows = make_rows(random)
    new = pl.DataFrame({"id": rows["id"][TRAINING:], "kind": "chat", "cost": 1})
    events = pl.concat([make_events(random, rows), new], how="vertical_relaxed")
    built = pl.concat(download.write(**split(rows), events=events).build())
    assert not [name for name in built.columns if "chat" in name]
    for kind in ("call", "mail", "visit"):
        costs = [[c for i, k, c in events.rows() if (i, k) == (id, kind)] for id in rows["id"]]
        assert built[f"events_count_kind={kind}"].to_list() == list(map(len, costs))
        assert built[f"events_cost_sum_kind={kind}"].to_list() == list(map(sum, costs))


def test_store_sales_join_on_dates_and_composite_keys_but_not_what_ends_with_training(
    download, random
):
    main = make_sales(random)
    pairs = (
        pl.concat([frame.select("date", "store_nbr") for frame in main.values()])
        .unique()
        .sort(pl.all())
    )
    weather = pairs.with_columns(heat=random.integers(99, size=pairs.height))
    download.write(
        **main,
        stores={"store_nbr": [1, 2, 3], "city": ["a", "b", "a"]},
        oil={"date": days(range(0, 30, 2)), "price": random.random(15)},
        holidays={"date": days([3, 3, 9, 9, 27]), "locale": list("abcab")},
        transactions=pairs[:72].with_columns(transactions=random.integers(99, size=72)),
        weather=weather.with_columns(pl.format("0{}", "store_nbr")).reverse(),
    )
    keys, unused = download.find()
    assert {name: (t["key"], "lookup" in t) for name, t in keys["tables"].items()} == {
        "holidays": ("date", False),
        "oil": ("date", True),
        "stores": ("store_nbr", True),
        "weather": (["store_nbr", "date"], True),
    }
    assert "but 0 of 36 test rows" in unused["transactions.csv"]
    built = pl.concat(download.build())
    assert built["heat"].to_list() == weather["heat"].to_numpy().repeat(2).tolist()
    assert built["holidays_count"][18] == 2


def test_a_child_joins_on_a_composite_id(download, random):
    rows = make_rows(random).drop("id")
    rows = rows.select(pl.row_index("user_id") // 3, pl.row_index("shop_id") % 7, pl.all())
    log = rows[random.integers(ROWS, size=300)].select(
        "user_id", "shop_id", spent=random.integers(9, size=300)
    )
    main = split(rows) | {"sample_submission": rows[TRAINING:, ["user_id", "shop_id", "bought"]]}
    built = pl.concat(download.write(**main, log=log).build())
    spent = [sum(s for *key, s in log.rows() if tuple(key) == row[:2]) for row in rows.rows()]
    assert built["log_spent_sum"].fill_nan(0).to_list() == spent


def test_each_main_file_gets_its_own_side_file_although_ids_start_again(download, random):
    rows = make_rows(random).with_columns(id=pl.row_index() % TRAINING + 1000)
    scores = pl.Series(random.integers(99, size=ROWS))
    download.write(
        **split(rows, "_transaction"),
        train_identity={
            "id": rows["id"][:TRAINING],
            "x_01": scores[:TRAINING],
            "late": scores[:TRAINING],
        },
        test_identity={"id": rows["id"][TRAINING:], "x-01": scores[TRAINING:]},
    )
    built = pl.concat(download.build())
    assert built["x_01"].to_list() == scores.to_list()
    assert "late" not in built


def write_loans(download, random, ruined=False):
    """Each table has a training and a test file, but the people are cut elsewhere."""
    rows = make_rows(random, approved=days(random.integers(200, 230, ROWS)))
    past = pl.concat([rows.drop("bought")] * 3).with_columns(
        size=random.integers(99, size=3 * ROWS),
        approved=pl.Series(days(random.integers(190, size=3 * ROWS))),
    )
    past = past.with_columns(closed=pl.col("approved") + timedelta(days=5))
    people = rows.select("id", age=random.integers(20, 70, ROWS))
    main, is_training = split(rows, "perf"), pl.col("id").is_in(rows["id"][:TRAINING].implode())
    if ruined:
        main["testperf"] = main["testperf"].with_columns(approved=pl.lit("40:48.0"))
    download.write(
        **main,
        trainpeople=pl.concat([people[:40], people[:3], people[80:]]),
        testpeople=people[40:80],
        trainpast=past.filter(is_training),
        testpast=past.filter(~is_training),
    )
    return people, past


@pytest.mark.parametrize(("ruined", "cutoff"), [(False, "approved"), (True, False)])
def test_three_pairs_of_files_are_told_apart_and_pooled(download, random, ruined, cutoff):
    people, past = write_loans(download, random, ruined)
    keys, unused = download.find()
    assert (keys["cutoff"], keys["tables"]["past"]["time"], unused) == (cutoff, "approved", {})
    built = pl.concat(download.build())
    assert built["age"].to_list() == people["age"].to_list()
    last = [past.filter(id=id).sort("approved", "size")["size"][-1] for id in people["id"]]
    assert built["past_size_last"].to_list() == last


@pytest.mark.slow
def test_what_is_printed_and_saved_repeats_the_run_and_predicts_new_files(
    download, random, capsys, cli
):
    write_loans(download, random)
    download.write(events=make_events(random, pl.DataFrame({"id": np.arange(ROWS) + 1000})))
    keys = {"output_dir": download.root / "out", "threads": 1}
    first = foldstack.run(
        competition="custom", data_dir=download.folder, model="logistic", run="first", **keys
    )
    lines = capsys.readouterr().out.splitlines()
    printed = yaml.safe_load(
        "\n".join(line for line in lines if line.startswith(" " * 11) and ":" in line)
    )
    saved = yaml.safe_load((first.folder / "competition.yaml").read_text())
    assert len(printed["tables"]) == 3
    assert printed == {key: saved[key] for key in printed}

    download.write(newcomer=make_events(random, pl.DataFrame({"id": np.arange(ROWS) + 1000})))
    assert cli(f"config={first.folder / 'config.yaml'}", "output_dir=out", "run=again")[0] == 0
    written = [
        (first.folder.parent / run / "submission.csv").read_text() for run in ("first", "again")
    ]
    assert written[0] == written[1]

    (new := download.root / "new").mkdir()
    for name in ("testperf", "testpeople", "testpast"):
        (download.folder / f"{name}.csv").rename(new / f"{name}.csv")
    for test in (new, new / "testperf.csv"):
        predicted = foldstack.run(
            competition="custom", step="predict", run="first", test=test, **keys
        )
        assert np.allclose(predicted.submission["bought"], first.submission["bought"])


def test_grandchildren_and_their_look_ups_find_their_parents(download, random):
    rows = make_rows(random)
    orders = pl.DataFrame(
        {
            "id": random.permutation(200) + 1000,
            "client_id": random.choice(rows["id"], 200),
            "paid": random.random(200),
        }
    )
    lines = {
        "order_id": random.choice(orders["id"], 600),
        "product_id": random.integers(200, size=600),
    }
    products = pl.DataFrame({"product_id": [*range(200), 7], "weight": random.random(201)})
    keys, unused = download.write(
        **split(rows), orders=orders, lines=lines, products=products
    ).find()
    links = {n: (t.get("parent"), t["key"], t.get("parent_key")) for n, t in keys["tables"].items()}
    assert links == {
        "orders": (None, "client_id", "id"),
        "lines": ("orders", "order_id", "id"),
        "products": ("lines", "product_id", None),
    }
    assert keys["tables"]["products"]["keep_first"]
    assert not unused
    assert "orders_lines_weight_mean_max" in download.build()[0]


def test_no_file_of_outcomes_is_joined_and_each_is_named(download, random):
    rows = make_rows(random)
    guesses = rows.select("id", p=random.random(ROWS))
    files = {
        "answers": rows[TRAINING:].select("id", "bought"),
        "old_try": guesses[TRAINING:],
        "more_outcomes": guesses[:TRAINING],
        "lgbm_oof": guesses,
        "original": rows.drop("id").rename({"bought": "Purchased"}),
        "everything": rows.rename({"bought": "Purchased"}),
        "backup__train_old": rows[:TRAINING],
        "data_dictionary": {"column": rows.columns, "meaning": "text"},
        "unrelated": {"id": range(5000), "x": range(5000)},
    }
    download.write(**split(rows), **files)
    (download.folder / "notes.txt").write_bytes(b"\xff\x00,\xfe")
    keys, unused = download.find(sample="sample_submission.csv")
    assert keys["tables"] == {}
    assert set(unused) == {"notes.txt", *(f"{name.split('__')[-1]}.csv" for name in files)}


def test_later_children_stop_the_run_and_each_remedy_works(download, random):
    rows = make_rows(random, applied=days(random.integers(40, 60, ROWS)))
    events = make_events(random, rows, at=days(random.integers(100, size=400)))
    download.write(**split(rows), events=events)
    with pytest.raises(UserError, match=r"cutoff=applied.*cutoff=false.*exclude=events"):
        download.find()
    earlier = [sum(e[0] == row[0] and e[3] < row[4] for e in events.rows()) for row in rows.rows()]
    assert pl.concat(download.build(cutoff="applied"))["events_count"].to_list() == earlier
    assert pl.concat(download.build(cutoff=False))["events_count"].sum() == 400
    for keys in ({"exclude": "events"}, {"find_tables": False}):
        assert download.find(**keys)[1].keys() == {"events.csv"}
        assert "events_count" not in download.build(**keys)[0]


@pytest.mark.parametrize("kind", ["due date", "one event", "owner's date", "week", "week and date"])
def test_a_less_plain_future_stops_the_run_too(download, random, kind):
    rows = make_rows(
        random, applied=days([0] * ROWS), due=days([500] * ROWS), week=np.arange(ROWS) % 9
    )
    events = {
        "due date": make_events(random, rows, at=days(random.integers(1, 100, size=400))),
        "one event": rows[::2].select("id", closed=pl.Series(days([9] * 45)), why=pl.lit("x")),
        "owner's date": make_events(
            random, rows, at=days(random.integers(1, 100, size=400)), opened=days([-50] * 400)
        ),
        "week and date": make_events(
            random, rows, week=random.integers(9, size=400), at=days(range(400))
        ),
        "week": make_events(random, rows, week=random.integers(9, size=400)),
    }[kind]
    rows = rows.drop("applied", "due") if kind == "week and date" else rows
    with pytest.raises(UserError, match="future") as stop:
        download.write(**split(rows), events=events).find()
    cutoff = "week" if "week" in kind else "applied"
    assert f"cutoff={cutoff}" in str(stop.value)
    assert download.find(cutoff=cutoff)[0]["tables"]["events"]["time"] in ("at", "closed", "week")


def test_the_test_rows_show_the_cutoff_or_that_a_date_is_of_signing_up(download, random):
    rows = make_rows(random, seen=days(random.integers(40, 60, ROWS)))
    events = make_events(random, rows, at=days(random.integers(100, size=400)))
    is_training = pl.col("id").is_in(rows["id"][:TRAINING].implode())
    download.write(
        **split(rows), events=events.filter(is_training | (pl.col("at") < days([40])[0]))
    )
    assert download.find()[0]["cutoff"] == "seen"
    download.write(**split(rows.rename({"seen": "first_active_month"})), events=events)
    assert download.find()[0]["cutoff"] is False


def test_a_found_table_can_be_amended_and_a_listed_one_ends_the_search(download, random):
    rows = make_rows(random)
    download.write(**split(rows), events=make_events(random, rows), more=make_events(random, rows))
    tables = download.find(tables={"events": {"filters": {"dear": "cost > 4"}}})[0]["tables"]
    assert (tables["events"]["key"], list(tables["events"]["filters"])) == ("id", ["dear"])
    listed = {"events": {"file": "events.csv", "key": "id"}}
    keys, unused = download.find(tables=listed)
    assert (keys["tables"], list(unused)) == (listed, ["more.csv"])
    assert list(download.find(tables=listed, find_tables=True)[0]["tables"]) == ["events", "more"]
    with pytest.raises(UserError, match="Did you mean events"):
        download.find(tables={"event": {"time": False}})


@pytest.mark.parametrize(
    "names", [("train_values", "train_labels", "test_values"), ("X_train", "y_train", "X_test")]
)
def test_labels_in_a_file_of_their_own_are_joined(download, random, names):
    train, test, sample = split(make_rows(random)).values()
    labels = (
        train.select("id", "bought").reverse() if "values" in names[0] else train.select("bought")
    )
    files = dict(zip(names, (train.drop("bought"), labels, test), strict=True))
    data = load_data(download.write(**files, submission_format=sample).command())
    assert data.labels.y.tolist() == train["bought"].to_list()
    assert data.competition.train_labels == f"{names[1]}.csv"
    download.write(**{names[1]: labels[1:]})
    with pytest.raises(UserError, match="train_labels"):
        download.build()


def test_the_main_table_is_the_one_that_the_look_ups_describe(download, random):
    rows = make_rows(random, meal_id=np.arange(ROWS) % 5, Store=np.arange(ROWS) % 3)
    download.write(
        orders=rows,
        meals={"meal_id": range(5), "hot": [0, 1, 1, 0, 1]},
        store={"Store": range(3), "area": [4, 5, 6]},
    )
    (built,) = download.build(target="bought", exclude="Store")
    assert built["area"].to_list() == (rows["Store"] + 4).to_list()
    assert "hot" in built


def test_a_second_search_reads_no_table(download, random, monkeypatch):
    write_loans(download, random)
    first = download.find()
    monkeypatch.setattr("foldstack.core.table.Table.scan", None)
    assert download.find() == first


def test_other_labels_beside_the_target_are_no_features_without_a_test_file(download, random):
    rows = make_rows(random)
    labels = rows.select("id", "bought", refunded=random.integers(2, size=ROWS))
    download.write(train_values=rows.drop("bought"), train_labels=labels)
    assert set(download.build(target="bought")[0].columns) == {"size", "price", "rate"}


def test_statements_with_one_label_for_each_customer_are_a_child_of_the_labels(download, random):
    rows = make_rows(random)
    events, is_training = (
        make_events(random, rows),
        pl.col("id").is_in(rows["id"][:TRAINING].implode()),
    )
    download.write(
        train_data=events.filter(is_training),
        test_data=events.filter(~is_training),
        train_labels=rows[:TRAINING, ["id", "bought"]],
        sample_submission=rows[TRAINING:].select("id", prediction=0),
    )
    counts = [events["id"].to_list().count(id) for id in rows["id"]]
    assert pl.concat(download.build())["data_count"].to_list() == counts


def test_a_composite_child_is_cut_off_before_its_gaps_and_a_users_block_see_it(download, random):
    rows = make_rows(
        random,
        user_id=np.arange(ROWS) % 9,
        shop_id=np.arange(ROWS) % 4,
        asked=days(random.integers(40, 60, ROWS)),
    )
    placed = random.integers(70, size=300)
    orders = (
        rows[random.integers(ROWS, size=300)]
        .select("user_id", "shop_id")
        .hstack(
            pl.DataFrame(
                {
                    name: days(placed + random.integers(most, size=300))
                    for name, most in {"asked": 1, "due": 9, "paid": 9}.items()
                }
            )
        )
    )
    download.write(**split(rows), orders=orders)
    late, counts = [], []
    for user, shop, asked in rows["user_id", "shop_id", "asked"].rows():
        own = [o for o in orders.rows() if o[:2] == (user, shop) and o[2] < asked]
        counts.append(len(own))
        late.append(sum(due < paid < asked for *_, due, paid in own))
    built = pl.concat(download.build(cutoff="asked"))
    assert built["orders_paid_after_due_sum"].fill_nan(0).to_list() == late

    (download.root / "own_counts.py").write_text(
        "def count(orders):\n    return orders.group_by('user_id, shop_id').len('seen')\n"
    )
    table = {"file": "orders", "key": ["user_id", "shop_id"], "time": "asked"}
    block = {
        "_target_": "own_counts.count",
        "tables": "orders",
        "key": "user_id, shop_id",
        "zeros": "seen",
    }
    with allow_imports_from(str(download.root)):
        built = download.build(cutoff="asked", tables={"orders": table}, blocks={"own": block})
    assert pl.concat(built)["seen"].to_list() == counts
