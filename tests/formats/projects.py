"""The projects that make.py stores. Each function fills an empty working folder.

Most features feed a linear model, since a tree would ignore a change in those that it does not use.
A mean gives every model a weight, so that predicting has to load them all.
"""

import shutil
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import yaml
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

import foldstack
import toy

CONF = Path(foldstack.__file__).parents[2] / "conf"
TEST_ROWS = 24


def code(path, **keys):
    return {"_target_": f"foldstack.{path}", **keys}


def step(path, **keys):
    return code(f"fold_steps.{path}", **keys)


def linear(**steps):
    return code("learners.linear.Linear", params={"C": 1}, fold_steps=steps)


FEW_TREES = {"n_estimators": 4, "learning_rate": 0.3, "max_depth": 3}
BOOSTERS = {
    "lightgbm": code("learners.lightgbm.LightGBM", params=FEW_TREES),
    "xgboost": code("learners.xgboost.XGBoost", params=FEW_TREES),
    "catboost": code("learners.catboost.CatBoost", params=FEW_TREES),
}
PAIR = {"linear": linear(), "lightgbm": BOOSTERS["lightgbm"]}
SMALL_PARAMS = {
    **dict.fromkeys([*BOOSTERS, "lightgbm_generated"], FEW_TREES),
    **{key: {"n_estimators": 2} for key in ["adaboost", "extra_trees", "random_forest"]},
    "mlp": {"hidden": [4], "bins": 3, "learning_rate": 0.02},
    "tabm": {"hidden": [6, 4], "members": 2, "bins": 3, "max_steps": 60},
    "kernel_ridge": {"steps": 5, "bins": 3},
}
NEED_CLASSES = {"logistic_l1", "logistic_l2"}
STEPS_FOR_ANY_TASK = {
    "target_encoding": step("target_encoding.TargetEncoding", columns=["city", ["city", "size"]]),
    "neighbours": step("neighbours.NeighbourLabels", columns=["x", "z"], count=[3, 9]),
    "likeness": step("likeness.Likeness"),
    "ridge": step("ridge_estimate.RidgeEstimate", columns=["x", "z"], products=True),
    "label_statistics": step("label_statistics.LabelStatistics", groups=["city"]),
}
STEPS_FOR_TWO_CLASSES = {
    "arithmetic": step(
        "arithmetic.Arithmetic",
        formulas=[["x", how, "z"] for how in ("plus", "minus", "times", "over")],
    ),
    "row_statistics": step("arithmetic.RowStatistics"),
    "groups": step("group_statistics.GroupStatistics", groups=["city"], columns=["x", "z"]),
    "clip": step("cleaning.Outliers", factor=0.5),
    "flag": step("cleaning.Outliers", rule="sigma", action="flag", factor=1),
    "impute": step("cleaning.Impute", flag=True),
    "label": step("encoding.Label"),
    "one_hot": step("encoding.OneHot", columns=["city", "size"], most=3),
    "dummy": step("encoding.Dummy"),
    "count": step("encoding.Count", columns=["city", ["city", "size"]]),
    "rank": step("encoding.Rank", columns=["x", "city"]),
    "rank_within": step("encoding.Rank", columns=["z"], within="city"),
    **{m: step("scaling.Scale", method=m) for m in ("standard", "min_max", "quantile", "normal")},
    "frequency_bins": step("scaling.Bins", count=4),
    "width_bins": step("scaling.Bins", method="width", count=4, replace=True),
    "pca": step("scaling.PCA", components=2),
    "variance": step("filters.Variance", least=1.1),
    "correlation": step("filters.Correlation", keep=2),
    "redundancy": step("filters.Redundancy", most=0.02),
    "forward": step("selection.Forward", keep=2),
    "lasso": step("selection.Lasso", keep=2),
    "tree_importance": step("selection.TreeImportance", keep=2),
    "null_importance": step("selection.NullImportance", shuffles=2),
    "woe": step("woe.WOE", replace=True),
    "iv": step("woe.IVSelection", params={"min_iv": 0.2}),
    "class_weights": step("sampling.ClassWeights"),
    "under_sample": step("sampling.UnderSample"),
    "over_sample": step("sampling.OverSample", corrects=False),
    "smote": step("sampling.Smote"),
    "drop_outliers": step("cleaning.DropOutliers", factor=1),
}


def train(competition, run, models=None, *overrides, **keys):
    if models:
        Path("preset.yaml").write_text(yaml.safe_dump(models, sort_keys=False), encoding="utf-8")
        keys["preset"] = "preset.yaml"
    overrides = ("cv.folds=2", "stack.method=mean", *overrides)
    foldstack.run(competition, *overrides, run=run, threads=1, **keys)


def table(kind, rows=160):
    """With gaps, and with a category in the last test row that training never saw."""
    return toy.table(rows + TEST_ROWS, kind).with_columns(
        z=pl.when(pl.col("id") % 9 > 0).then("z"),
        size=pl.col("id") % 5,
        city=pl.when(pl.col("id") < pl.len() - 1).then("city").otherwise(pl.lit("Unseen")),
    )


def write(rows, **keys):
    """Writes the files and toy.yaml, and returns the folder of the files."""
    Path("toy.yaml").write_text(yaml.safe_dump(keys, sort_keys=False), encoding="utf-8")
    return toy.write(Path("data/toy"), rows, TEST_ROWS)


def learners(kind):
    """Each of conf/model that suits the task, under its own name."""
    names = {file.stem for file in CONF.glob("model/*.yaml")} - {"tabicl"}
    names -= {"binary": set(), "multiclass": {"scorecard"}}.get(kind, {"scorecard", *NEED_CLASSES})
    models = {}
    with initialize_config_dir(str(CONF), version_base="1.3"):
        for name in sorted(names):
            model = models[name] = OmegaConf.to_container(
                compose("config", [f"model={name}"]).model
            )
            model["params"] |= SMALL_PARAMS.get(model.pop("name"), {})
    write(table(kind))
    train("toy.yaml", "models", models)


def fold_steps(kind):
    """A model for each step, so that no step hides another's columns."""
    steps = STEPS_FOR_ANY_TASK | (STEPS_FOR_TWO_CLASSES if kind == "binary" else {})
    if kind == "multiclass":
        steps = {name: steps[name] for name in ("target_encoding", "neighbours", "likeness")}
        steps["smote"] = STEPS_FOR_TWO_CLASSES["smote"]
    write(table(kind))
    train("toy.yaml", "steps", {name: linear(**{name: one}) for name, one in steps.items()})


def generated():
    """A label with patches in a plane, so that `Generated` stores every kind of its features."""
    patches = (5 * pl.col("x").tanh()).sin() * (5 * pl.col("z").tanh()).sin()
    rows = toy.table(2400, "regression").with_columns(
        target=(pl.col("target") / 5 + 3 * patches + pl.col("id") % 7).round(2),
        shop=pl.format("s{}", pl.col("id") % 7),
    )
    data = write(rows)
    train("toy.yaml", "steps", {"generated": linear(generated=step("generated.Generated"))})
    (data / "train.csv").unlink()


def transformer():
    """An unsupervised and a cross-fitted scikit-learn transformer."""
    write(table("binary"))
    given = {"SplineTransformer": ["x", "z"], "TargetEncoder": ["city"]}
    steps = {
        name: step("sklearn.Transformer", transformer=f"sklearn.preprocessing.{name}", columns=on)
        for name, on in given.items()
    }
    train("toy.yaml", "steps", {"linear": linear(**steps)})


def pipeline():
    """A pipeline that was given as a Python object, and reads the raw columns."""
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    write(table("binary"))
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((encoder, ["city"]), ("passthrough", ["x"]))
    train("toy.yaml", "given", model=make_pipeline(columns, LogisticRegression()))


def challenger():
    """A monotone, calibrated stack, and a card with a cut-off and the user's reasons."""
    write(table("binary", 400), monotone={"x": "up"})
    steps = {"generated": step("generated.Generated")}
    models = {name: {**spec, "fold_steps": steps} for name, spec in PAIR.items()}
    train("toy.yaml", "monotone", models, "stack.calibrate=isotonic", "stack.bad_rate=0.2")
    keys = {"cutoff": {"approval": 0.7}, "reason_texts": {"x": "Too much x"}}
    train("toy.yaml", "card", step="scorecard", scorecard=keys)


def stacks():
    write(table("binary"))
    for method in ("mean", "meta", "blend", "single", "second_level"):
        train("toy.yaml", method, PAIR, f"stack.method={method}")
    train("toy.yaml", "narrow", {"xgboost": BOOSTERS["xgboost"]}, exclude=["z"])
    train("toy.yaml", "of_runs", None, "stack.runs=mean,narrow", step="stack")


def decisions():
    """Thresholds, cuts between grades and the members of other ways to validate."""
    write(table("regression").with_columns(target=(pl.col("target") - 19).clip(0, 3).cast(int)))
    train("toy.yaml", "cuts", PAIR, "cv.repeats=2", metric="quadratic_kappa")
    train("toy.yaml", "classes", PAIR, "cv.holdout=0.2", metric="accuracy", task="multiclass")
    train("toy.yaml", "logarithm", PAIR, "cv=time", "cv.time=size", metric="rmsle")


def write_shop(**keys):
    """A main table with dates and free text, a look-up, and dated children and grandchildren."""
    random, rows = np.random.default_rng(0), table("binary")
    words = random.choice(["red", "old", "Big", "oak", "car", "van", "12", "书"], (rows.height, 4))
    start, x = datetime(2024, 1, 1), pl.col("x")
    rows = rows.with_columns(
        title=pl.Series(map(" ".join, words)),
        applied=start + pl.duration(days=pl.col("id") % 50 * 3, hours=pl.col("id") % 7),
        joined=start - pl.duration(days=pl.col("id") % 31 * 11),
        income=pl.when(pl.col("id") % 8 == 0).then(-999).otherwise((x.exp() * 50).round()),
        grade=x.clip(-2, 1).floor().replace_strict([-2, -1, 0, 1], list("ABCD")),
    )
    orders = {"file": "orders.csv", "key": "id", "time": "placed", "windows": [60]}
    tables = {
        "cities": {"file": "cities.csv", "key": "city", "lookup": True},
        "orders": orders | {"filters": {"late": "status = 'late'"}},
        "items": {"file": "items.csv", "parent": "orders", "key": "order_id", "time": False},
    }
    data = write(rows, cutoff="applied", tables=tables, **keys)
    pl.DataFrame({"city": toy.CITIES, "people": [5, 2, 3, 1]}).write_csv(data / "cities.csv")
    buyer, count = random.integers(rows.height, size=500), 500
    pl.select(
        order_id=np.arange(count),
        id=buyer,
        placed=start + pl.duration(days=pl.Series(random.integers(-150, 90, count))),
        amount=(random.normal(size=count) + 2 * rows["target"].to_numpy()[buyer]).round(1),
        status=random.choice(["late", "paid"], count),
    ).write_csv(data / "orders.csv")
    items = {"order_id": random.integers(count, size=count), "pieces": random.integers(1, 5, count)}
    pl.DataFrame(items).write_csv(data / "items.csv")


def blocks():
    """The toolbox's blocks and the automatic ones, for a model and for a card."""
    toolbox = {
        "codes": code("blocks.cleaning.sentinels", values={"income": [-999]}),
        "grades": code("blocks.recoding.ordinal", orders={"grade": list("ABCD")}),
        "bands": code("blocks.recoding.bins", edges={"z": [-1, 0, 1]}),
        "logs": code("blocks.recoding.log", columns=["income"], tables=[], blocks=["codes"]),
    }
    write_shop(blocks=toolbox)
    train("toy.yaml", "blocks", {"linear": linear()}, "threshold.recall=0.8")
    train("toy.yaml", "card", step="scorecard")


def metrics():
    """The scales, losses and forms of submission that only some metrics have."""
    amounts = table("regression").with_columns(target=(pl.col("target") - 20).exp().round(3))
    write(amounts.with_columns(pl.col("target") + 0.01))
    for name, metric in {"pinball": "pinball@0.9", "ranks": "spearman"}.items():
        train("toy.yaml", name, PAIR, metric=metric)
    train("toy.yaml", "relative", PAIR, "stack.method=meta", metric="mape")
    train("toy.yaml", "symmetric", PAIR, metric="smape")


def top_classes():
    write(table("multiclass"))
    train("toy.yaml", "top", PAIR, metric="map@2")
    train("toy.yaml", "balanced", PAIR, metric="balanced_accuracy")


def last_day():
    """Extra rows, priors, pseudo-labels, seeds, hill climbing and what follows the stack."""
    data = write(table("regression"))
    toy.table(100, "regression", seed=1).drop("id").write_csv(data / "original.csv")
    counts = linear(count=step("encoding.Count", columns=["city"], with_test=True))
    train("toy.yaml", "first", PAIR | {"counts": counts}, seeds=2)
    train("toy.yaml", "extra", PAIR, "extra.use=both", extra_train="original.csv")
    train("toy.yaml", "pseudo", PAIR, pseudo_labels="first")
    after = "stack.method=hill", "stack.round_to=seen", "stack.clip=[18,22]"
    train("toy.yaml", "climbed", None, "stack.runs=all", *after, step="stack")


def several_targets():
    rows = table("binary").with_columns(other=(pl.col("x") + pl.col("noise") > 0).cast(int))
    data = write(rows)
    rows.tail(TEST_ROWS).drop("target", "other").write_csv(data / "test.csv")
    train("toy.yaml", "both", PAIR, target=["target", "other"])


def found_tables():
    """A look-up on a composite key, and a child with a pivot and a file for each side."""
    random, rows = np.random.default_rng(0), table("binary")
    data = write(rows)
    pairs = rows.select("city", "size").unique().sort("city", "size")
    pairs.with_columns(rent=random.random(pairs.height).round(2)).write_csv(data / "rents.csv")
    columns = {"id": random.integers(rows.height, size=700), "kind": random.choice([*"abc"], 700)}
    events = pl.DataFrame(columns | {"volume": random.integers(9, size=700)})
    is_train = pl.col("id") < rows.height - TEST_ROWS
    events.filter(is_train).write_csv(data / "train_events.csv")
    events.filter(~is_train).write_csv(data / "test_events.csv")
    train("toy.yaml", "found", {"linear": linear()})


def write_reviews():
    random, rows = np.random.default_rng(0), table("binary")
    words = random.choice(
        ["red", "old", "Big", "oak", "car", "van", "12", "好书"], (rows.height, 6)
    )
    mood = pl.col("target").replace_strict([0, 1], ["dull", "fine"])
    mood = pl.when(pl.col("id") % 3 > 0).then(mood).otherwise(pl.lit("plain"))
    review = pl.format("{} {}", pl.Series(map(" ".join, words)), mood)
    cabin = pl.format("{}/{}/{}", pl.col("city").str.head(1), pl.col("id") % 41, "size")
    write(rows.with_columns(review=review, cabin=cabin))


def text():
    write_reviews()
    tfidf = code("learners.text_linear.TextLinear", params={"C": 1})
    estimate = linear(estimate=step("text_estimate.TextEstimate"))
    train("toy.yaml", "terms", {"tfidf": tfidf, "estimate": estimate})


def embeddings():
    write_reviews()
    model = "sentence-transformers/all-MiniLM-L6-v2"
    train("toy.yaml", "sentences", {"linear": linear()}, text_model=model)


def forecast():
    """Daily series whose parts multiply, so that every cycle and the log scale are stored."""
    day, shop = np.divmod(np.arange(800 * 4), 4)
    random = np.random.default_rng(0)
    price = random.integers(1, 4, len(day))
    level = shop + day / 900 + (day % 7 == 5) / 3 + np.sin(day / 58) / 2 - price / 9
    columns = {"date": pl.Series(day + 19_000).cast(pl.Date), "price": price}
    columns |= {"town": np.array(toy.CITIES)[shop // 2], "item": shop % 2}
    target = (20 * np.exp(level + random.normal(size=len(day)) / 20)).round()
    data = write(pl.DataFrame(columns | {"target": target}).with_row_index("id"))
    models = {"linear": linear() | {"margin": "forecast_estimate"}, "lags": linear()}
    train("toy.yaml", "sales", models, "stack.method=inverse")
    (data / "train.csv").unlink()


def varied_models():
    """Kernels whole and in cells, a forest, TabM, CatBoost's categories, digits and refits."""
    kernel, params = "learners.kernel_ridge.KernelRidge", SMALL_PARAMS["kernel_ridge"]
    categories = BOOSTERS["catboost"] | {"params": FEW_TREES | {"max_ctr_complexity": 1}}
    models = {
        "kernel_ridge": code(kernel, params=params, refit=True),
        "cells": code(kernel, params=params | {"neighbours": 30}),
        "forest": code("learners.extra_trees.ExtraTrees", params={"n_estimators": 2}),
        "tabm": code("learners.tabm.TabM", params=SMALL_PARAMS["tabm"]),
        "categories": categories,
        "estimate": linear(kernel=step("kernel_estimate.KernelEstimate")),
        "digits": linear(digits=step("digits.Digits", digits=[["x", -1], ["z", -2]])),
        "additive": code("learners.linear.Linear", params={"C": 1, "bins": 3}),
    }
    rows = table("binary").with_columns(
        grade=table("multiclass")["target"], amount=table("regression")["target"]
    )
    targets = ["target", "grade", "amount"]
    rows.tail(TEST_ROWS).drop(targets).write_csv(write(rows) / "test.csv")
    for target in targets:
        others = [name for name in targets if name != target]
        train("toy.yaml", target, models, target=target, exclude=others)


def tabicl():
    """Its untrained checkpoint is kept with the data."""
    from tiny_tabicl import write_checkpoints

    weights = write_checkpoints(write(table("binary")) / "weights", kinds=["classifier"])
    model = code("learners.tabicl.TabICL", params={"weights": str(weights), "n_estimators": 1})
    train("toy.yaml", "pretrained", {"tabicl": model})


def copy_own_code():
    shutil.copy(Path(__file__).with_name("own_code.py"), "own_code.py")


def own_code():
    copy_own_code()
    Path("days.txt").write_text("90", encoding="utf-8")
    summary = {"_target_": "own_code.order_summary", "tables": ["orders"], "key": "id"}
    summary |= {"days_file": "days.txt"}
    profit = {"_target_": "own_code.profit", "higher_is_better": True, "reads": "labels"}
    write_shop(blocks={"summary": summary}, metric=profit, exclude=["title"])
    steps = {
        "bands": {"_target_": "own_code.Bands", "column": "x"},
        "excluded": {"_target_": "own_code.Bands", "column": "title"},
        "half": {"_target_": "own_code.EveryOtherRow"},
    }
    models = {"linear": linear(**steps), "centroids": {"_target_": "own_code.Centroids"}}
    train("toy.yaml", "labels", models)
    train("toy.yaml", "probabilities", models, "competition.metric=null", "metric=auc")


def write_stand_in(name, scale):
    """With few test rows, and without its label, so that it is stored as a user's files are."""
    data = Path("data", name)
    foldstack.run(name, f"demo.dir={data}", f"demo.scale={scale}", step="demo_data")
    (data / "GENERATED.md").unlink()
    for file in data.iterdir():
        if "test" in file.name or "sample" in file.name:
            file.write_bytes(b"".join(file.read_bytes().splitlines(True)[: 1 + TEST_ROWS]))
    return data


def one_table(name, scale):
    data = write_stand_in(name, scale)
    train(name, "final", {"linear": linear()})
    max(data.iterdir(), key=lambda file: file.stat().st_size).unlink()  # The training file.


def home_credit():
    data = write_stand_in("home_credit", 0.002)
    train("home_credit", "final", {"linear": linear()})
    # Predicting needs only the test applicants' rows.
    (data / "application_train.csv").unlink()
    tables = {
        file: pl.read_csv(file, infer_schema=False, encoding="utf8-lossy")
        for file in data.glob("*.csv")
    }
    for key, owner in (("SK_ID_CURR", "application_test.csv"), ("SK_ID_BUREAU", "bureau.csv")):
        for file, rows in tables.items():
            if key in rows.columns:
                tables[file] = rows.filter(pl.col(key).is_in(tables[data / owner][key].implode()))
                tables[file].write_csv(file)


QUICK_LOGS = (
    "competition.logs.studies=false",
    "competition.logs.snapshots.first=400",
    "competition.logs.snapshots.growth=1",
    "competition.logs.embedding.passes=2",
)


def car_rental():
    copy_own_code()
    write_stand_in("car_rental", 0.003)
    cut = linear(cut=code("ranking.cutting.CutAfterLastClick"))
    block = "competition.logs.blocks.own._target_=own_code.shown_cars"
    train("car_rental", "final", BOOSTERS | {"linear": linear(), "cut": cut}, block, *QUICK_LOGS)


def trivago():
    """Sessions of looks at hotels and a click-out on the last, in the challenge's columns."""
    random, events = np.random.default_rng(0), []
    for session in range(200):
        hotels = random.choice(30, size=5, replace=False).astype(str)
        prices = "|".join(random.integers(40, 200, size=5).astype(str))
        looks = [{"action_type": "interaction item image", "reference": h} for h in hotels[2:]]
        out = {"action_type": "clickout item", "reference": str(random.choice(hotels[1:]))}
        out |= {"impressions": "|".join(hotels), "prices": prices}
        shared = {"session_id": f"s{session}", "city": "Graz, Austria", "device": "mobile"}
        for number, action in enumerate([*looks, out], 1):
            when = {"timestamp": 1_541_000_000 + 600 * session + number, "step": number}
            events.append(shared | action | when)
    Path("data/trivago").mkdir(parents=True)
    pl.DataFrame(events).write_csv("data/trivago/events.csv")
    train("trivago", "final", PAIR, *QUICK_LOGS)


KINDS = ("binary", "multiclass", "regression")
SCALES = {"used_car": 0.002, "loan_default": 0.0004, "uci_credit": 0.01, "credit_fraud": 0.004}
PROJECTS = {
    **{f"{make.__name__}_{k}": partial(make, k) for make in (learners, fold_steps) for k in KINDS},
    **{make.__name__: make for make in (generated, stacks, decisions, blocks, own_code)},
    **{name: partial(one_table, name, scale) for name, scale in SCALES.items()},
    **{make.__name__: make for make in (home_credit, car_rental, trivago, transformer)},
    **{make.__name__: make for make in (metrics, top_classes, last_day, several_targets)},
    **{make.__name__: make for make in (found_tables, text, embeddings, forecast)},
    **{make.__name__: make for make in (varied_models, tabicl, pipeline, challenger)},
}
