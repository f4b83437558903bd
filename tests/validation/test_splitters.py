"""`cv._target_`, against scikit-learn's own splits."""

import numpy as np
import polars as pl
import pytest
from sklearn import model_selection as sk

import toy
from foldstack.cache.store import Store
from foldstack.config.competition import Validation
from foldstack.core.labels import Labels, Task
from foldstack.core.table import Table
from foldstack.errors import UserError
from foldstack.validation.planning import decide_validation, make_folds
from foldstack.validation.schemes import build_fold_table

ROWS = np.arange(120)
Y, GROUP, TIME = ROWS % 3 // 2, ROWS % 17, np.random.default_rng(0).permutation(120)
USERS = """
import numpy as np
class Mine:
    def split(self, X, y, groups):
        rows = np.arange(len(X))
        yield {}
"""


@pytest.fixture
def folds_of(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    store = Store(tmp_path / "store")

    def folds_of(name, yields=None, frame=pl.DataFrame({"x": TIME}), **keys):  # noqa: B008
        if yields:
            (tmp_path / "my_splits.py").write_text(USERS.format(yields))
        target = f"{'my_splits' if yields else 'sklearn.model_selection'}.{name}"
        cv = Validation.model_validate({"_target_": target, **keys})
        task = Task("binary", ("0", "1"))
        labels = Labels(task, Y, None, GROUP if cv.group else None, TIME if cv.time else None)
        # The keys are read back as a run's config.yaml holds them.
        cv = Validation.model_validate(decide_validation(cv, task).to_plain())
        entry = store.entry("tables", frame.to_numpy(), build=lambda: Table.to_artifacts(frame, {}))
        return make_folds(cv, labels, None, store, Table(entry))

    return folds_of


def rows_of(folds):
    return [(split.train.tolist(), split.valid.tolist()) for split in folds.scored]


@pytest.mark.parametrize(
    ("keys", "splitter"),
    [
        ({}, sk.KFold()),
        ({"shuffle": True, "seed": 4}, sk.StratifiedKFold(shuffle=True, random_state=4)),
        ({"n_splits": 3, "group": "g"}, sk.GroupShuffleSplit(3, random_state=0)),
        ({"group": "g", "folds": 5}, sk.LeaveOneGroupOut()),
        ({"random_state": 7, "seed": 1}, sk.ShuffleSplit(random_state=7)),
        ({"folds": 5, "train_size": 0.3}, sk.ShuffleSplit(5, train_size=0.3, random_state=0)),
        ({"n_repeats": 2}, sk.RepeatedKFold(n_repeats=2, random_state=0)),
        ({"time": "t", "gap": 5, "folds": 3}, sk.TimeSeriesSplit(3, gap=5)),
    ],
)
def test_the_folds_are_the_splitters_own(folds_of, keys, splitter):
    folds = folds_of(type(splitter).__name__, **keys)
    order = np.argsort(TIME) if "time" in keys else ROWS
    expected = splitter.split(order, Y[order], GROUP if "group" in keys else None)
    assert rows_of(folds) == [(sorted(order[a]), sorted(order[b])) for a, b in expected]
    is_any_row_unseen = len({row for train, _ in rows_of(folds) for row in train}) < 120
    assert ([len(split.train) for split in folds.predicting] == [120]) == is_any_row_unseen
    assert folds.has_overlap == ("Shuffle" in repr(splitter) or "n_repeats" in keys)
    for split in folds.scored:
        assert not any(set(stopping.valid) & set(split.valid) for stopping in split.stopping_splits)


def test_repeats_draw_new_folds_and_none_sees_the_holdout(folds_of):
    for folds in (
        folds_of("KFold", n_splits=2, shuffle=True, repeats=2, holdout=0.2),
        folds_of("RepeatedKFold", n_splits=2, n_repeats=2, holdout=0.2),
    ):
        assert [split.name for split in folds.scored][1:3] == ["fold 1", "repeat 1 fold 0"]
        assert len({split.key for split in folds.scored}) == 4
        for train, valid in rows_of(folds):
            assert sorted([*train, *valid, *folds.holdout.valid]) == ROWS.tolist()


def test_a_users_splitter_reads_the_table_and_runs_again_when_either_changes(folds_of):
    for cut, x in [(60, TIME), (70, TIME), (70, ROWS)]:
        yields = f"X['x'].to_numpy() < {cut}, X['x'].to_numpy() >= {cut}"
        folds = folds_of("Mine", yields, pl.DataFrame({"x": x}))
        assert rows_of(folds) == [(ROWS[x < cut].tolist(), ROWS[x >= cut].tolist())]


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("Mine", {"yields": "rows[:70], rows[60:]"}, "trains on 10 of the rows that it validates"),
        ("Mine", {"yields": "rows, []"}, "validates no rows"),
        ("Mine", {"yields": "from ()"}, "gives no folds"),
        ("Mine", {"yields": "rows[:60], [500]"}, "Mine failed: IndexError"),
        ("Mine", {"yields": "X.iloc"}, r"failed at .*my_splits\.py, line 6: AttributeError"),
        ("LeavePOut", {"p": 9}, "more than 1,000 folds"),
        ("GroupKFold", {}, r"should not be None\. .* set cv\.group"),
        ("KFold", {"group": "g"}, "keeps groups whole"),
        ("KFold", {"n_split": 3}, "Did you mean n_splits"),
        ("KFold", {"repeats": 2}, "same folds each time"),
        ("KFold", {"time": "t", "gap": 2}, "has no argument gap"),
        ("KFold", {"column": "c"}, "both give the folds"),
        ("KFolds", {}, "Cannot load"),
    ],
)
def test_a_splitter_that_would_leak_or_fails_is_refused(folds_of, name, keys, message):
    with pytest.raises(UserError, match=message):
        folds_of(name, **keys)


@pytest.mark.slow
def test_a_splitter_runs_from_the_command_line_and_again_from_its_config(cli, tmp_path):
    frame = toy.table().with_columns(customer=pl.col("id") % 20)
    toy.write(tmp_path / "data", frame)
    words = ["competition=custom", "data_dir=data", "model=linear", "cv.n_splits=3"]
    assert "cv has no key n_splits" in cli(*words)[2]
    splitter = "cv._target_=sklearn.model_selection.GroupShuffleSplit"
    assert cli(*words, splitter, "cv.group=customer", "thorough=true", "run=first")[0] == 0
    first = tmp_path / "submissions/custom/first"
    splits = sk.GroupShuffleSplit(3, random_state=0).split(range(300), groups=np.arange(300) % 20)
    validated = pl.read_parquet(first / "oof.parquet").drop_nulls()["id"].cast(int)
    assert set(validated) == {row for _, valid in splits for row in valid}
    assert cli(first / "config.yaml", "run=again", "output_dir=new")[0] == 0
    again = tmp_path / "new/submissions/custom/again"
    assert (again / "submission.csv").read_bytes() == (first / "submission.csv").read_bytes()
    assert cli("competition=custom", "step=predict", "run=first")[0] == 0
    assert "5 kfold" in cli(first / "config.yaml", "cv=kfold", "cv.group=null")[1]


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("scheme", ["kfold", "stratified"])
def test_shuffled_folds_are_scikit_learns_for_any_sizes(scheme):
    for seed in range(40):
        random = np.random.default_rng(seed)
        folds, classes = random.integers(2, 8, 2).tolist()
        y = random.choice(classes, random.integers(60, 90), p=random.dirichlet([0.5] * classes))
        labels = Labels(Task("multiclass", tuple("abcdefgh"[:classes])), y)
        table = build_fold_table(Validation(scheme=scheme, folds=folds, seed=seed), labels)
        found = table.filter(role="valid").group_by("fold", maintain_order=True).agg("row")["row"]
        kind = sk.KFold if scheme == "kfold" else sk.StratifiedKFold
        pairs = kind(folds, shuffle=True, random_state=seed).split(y, y)
        assert found.to_list() == [valid.tolist() for _, valid in pairs]
