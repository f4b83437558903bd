import shlex
import shutil

import numpy as np
import polars as pl
import pytest
from scipy.stats import pearsonr, spearmanr

import foldstack
import toy
from foldstack import UserError
from foldstack.eda import frames
from foldstack.eda.profiles import profile_column

HOSTILE = "<script>alert(1)</script>"
ODD_NAME = "O'Brien, \"; DROP $HOME"
ROWS, TEST_ROWS = 1500, 400


def explore(folder, *overrides, **keys):
    return toy.run(folder, *overrides, step="eda", threads=1, **keys)


def select_kind(result, kind):
    return [finding for finding in result.scores["findings"] if finding["kind"] == kind]


def make_untidy_rows():
    """Return rows with one fault of each kind. Positives are rarer where tenure is 365243."""
    random, rows = np.random.default_rng(1), toy.table(ROWS)
    retired, is_test = random.random(ROWS) < 0.2, np.arange(ROWS) >= ROWS - TEST_ROWS
    target = rows["target"].to_numpy() * (rows["x"].to_numpy() > 1.3) * ~retired
    income = random.normal(size=ROWS).round(3)
    return rows.with_columns(
        target=target,
        city=pl.when(pl.col("id") == ROWS - 1).then(pl.lit("=1+1")).otherwise("city"),
        tenure=np.where(retired, 365243, -random.integers(9000, size=ROWS)),
        debt=np.where(random.random(ROWS) < 0.1, -999, random.random(ROWS).round(3)),
        收入=np.where(random.random(ROWS) < 0.05, -999, income),
        wealth=np.where(np.arange(ROWS) == 7, 1e6, random.random(ROWS).round(3)),
        gappy=pl.when(pl.col("id") % 3 > 0).then(pl.col("noise") ** 2),
        same=1,
        serial=random.permutation(ROWS),
        price=(random.normal(size=ROWS) + 2 * is_test).round(3),
        **{HOSTILE: 3 * target + random.random(ROWS).round(3), ODD_NAME: "z", "z copy, too": "z"},
    )


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eda")
    toy.write(folder / "data", make_untidy_rows(), TEST_ROWS)
    return folder, explore(folder, run="look")


def test_each_planted_fault_is_found_with_the_leak_first(untidy):
    findings = untidy[1].scores["findings"]
    kinds = [(finding["kind"], *finding["columns"]) for finding in findings]
    assert kinds[0] == ("leak", HOSTILE)
    assert kinds[1][:2] == ("strongest", "x")
    assert set(kinds[2:]) == {
        *(("sentinel", "tenure"), ("sentinel", "debt"), ("sentinel", "收入"), ("balance",)),
        *(("outliers", "wealth"), ("missing", "gappy"), ("constant", "same"), ("drift", "price")),
        *(("id-like", "serial"), ("new levels", "city")),
        ("duplicate columns", ODD_NAME, "z copy, too"),
    }
    train = make_untidy_rows().head(ROWS - TEST_ROWS)
    others = train.filter(pl.col("tenure") != 365243)
    sentinel = select_kind(untidy[1], "sentinel")[0]
    assert f"365243 in {train.height - others.height} rows" in sentinel["headline"]
    assert (
        f"0.0% in these rows and {others['target'].mean():.1%} in the rest" in sentinel["grounds"]
    )


def test_correlations_agree_with_scipy_once_missing_values_and_sentinels_are_left_out(untidy):
    train, table = make_untidy_rows().head(ROWS - TEST_ROWS), untidy[1].table
    for name in ("x", "gappy", "tenure"):
        pair = train.filter(pl.col(name) != 365243).select(name, "target").to_numpy().T
        row = table.row(by_predicate=pl.col("column") == name, named=True)
        assert row["pearson"] == pytest.approx(pearsonr(*pair).statistic)
        assert row["spearman"] == pytest.approx(spearmanr(*pair).statistic)


def test_the_page_draws_every_chart_with_names_as_text(untidy, open_page):
    page = open_page(untidy[1].folder / "eda.html")
    assert set(page.charts) >= {
        *("Rows by target", "Strength", "Correlation with the target", "Histogram", "Largest PSI"),
        *("Rank correlation between the top numeric columns", "Density by class"),
        *("Target rate by bin", "Most missing values", "Adversarial feature importance"),
        "Violin plot by class",
    }
    assert all(text in page.text for text in (HOSTILE, ODD_NAME, "收入", "=1+1"))


def to_arguments(remedy, folder):
    if not remedy["yaml"]:
        return shlex.split(remedy["overrides"])
    (folder / "remedy.yaml").write_text(remedy["yaml"], encoding="utf-8")
    return [f"experiment={folder / 'remedy.yaml'}"]


@pytest.mark.parametrize(
    ("kinds", "gained", "lost"),
    [
        (["leak"], set(), {HOSTILE}),
        (["drift"], set(), {"price"}),
        (["duplicate columns"], set(), {ODD_NAME, "z copy, too"}),
        (
            ["sentinel", "id-like"],
            {"tenure_was_sentinel", "debt_was_sentinel", "收入_was_sentinel"},
            {"serial"},
        ),
    ],
)
def test_remedies_change_just_the_features_that_they_name(untidy, kinds, gained, lost):
    folder, result = untidy
    remedies = [finding["remedy"] for kind in kinds for finding in select_kind(result, kind)]
    words = [word for remedy in remedies for word in to_arguments(remedy, folder)]
    features = set(toy.run(folder, *words, step="features").table["feature"])
    usual = set(make_untidy_rows().columns) - {"id", "target", "same"}
    assert (features - usual, usual - features) == (gained, lost)


def test_a_run_with_remedies_is_what_later_steps_find_and_not_the_exploration(untidy):
    folder, result = untidy
    remedies = [select_kind(result, kind)[0]["remedy"] for kind in ("outliers", "balance")]
    words = [word for remedy in remedies for word in to_arguments(remedy, folder)]
    run = toy.run(folder, *words, threads=1, cv={"folds": 2}, run="trained")
    assert "average_precision" in run.scores["stack"]["also"]
    assert "<span>clip</span>" in (run.folder / "report.html").read_text(encoding="utf-8")
    again = foldstack.run(result.folder, output_dir=folder / "out", threads=1)
    assert again.scores["findings"] == result.scores["findings"]
    assert toy.run(folder, step="leaderboard").table["run"].to_list() == ["trained"]
    assert toy.run(folder, step="predict").scores["predicted_from"] == "trained"
    with pytest.raises(UserError, match="look is a report"):
        toy.run(folder, step="submit", run="look")


def test_later_rows_new_groups_and_a_long_tail_get_remedies_that_run(tmp_path, open_page):
    rows = toy.table(600, "regression").with_columns(
        (pl.col("target") - 18).exp().round(3),
        day=pl.col("id").cast(pl.Date),
        shop=pl.format("s{}", pl.col("id") // 10),
        built=20_150_015 + pl.col("id") % 10 * 100,
    )
    toy.write(tmp_path / "data", rows, test_rows=200)
    result = explore(tmp_path, cv="kfold")
    assert "Mean target over day" in open_page(result.folder / "eda.html").charts
    assert "built holds dates, but 10.0%" in select_kind(result, "dates")[0]["headline"]
    time, groups, skew = (
        to_arguments(select_kind(result, k)[0]["remedy"], None) for k in ("time", "groups", "skew")
    )
    keys = {"threads": 1, "preset": "quick", "cv": {"folds": 2}}
    by_time = toy.run(tmp_path, *time, *skew, "model.params.n_estimators=5", **keys).oof
    assert by_time["fold"].fill_null(-1).is_sorted()
    by_shop = toy.run(tmp_path, *groups, threads=1).oof.with_columns(rows["shop"].head(400))
    assert by_shop.n_unique(["shop", "fold"]) == 40


def test_many_classes_with_no_test_file_are_sampled_and_the_page_says_so(
    tmp_path, open_page, monkeypatch
):
    monkeypatch.setattr(frames, "SAMPLE_ROWS", 300)
    toy.write(tmp_path / "data", toy.table(kind="multiclass").sort("target"), test_rows=0)
    result = explore(tmp_path, target="target")
    page = open_page(result.folder / "eda.html")
    assert "300 of the 400 training rows" in page.text
    assert "Percent in each class, by bin" in page.charts
    assert select_kind(result, "order")


def test_tidy_noise_gives_no_warnings(tmp_path):
    toy.write(tmp_path / "data", toy.table(1000).with_columns(pl.col("target").shuffle(0)), 400)
    findings = explore(tmp_path).scores["findings"]
    assert [finding["kind"] for finding in findings] == ["strongest", "no drift", "balance"]
    assert findings[0]["headline"] == "No column alone clearly predicts the target."


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([*range(13), *[96] * 5, *[98] * 20], [96, 98]),
        ([*range(700), *[999] * 9, *[-1] * 9], [-1, 999]),
        ([*range(60, 300), *[0] * 20], [0]),
        ([*range(300), *[0] * 20], []),
        ([*range(100), 365243], []),
        ([0] * 50 + [1000] * 50, []),
        ([-2, -1, 0, 1, 2, 3] * 20, []),
    ],
)
def test_only_repeated_values_that_stand_apart_are_sentinels(values, expected):
    assert [value for value, _ in profile_column(pl.Series(values)).sentinels] == expected


@pytest.mark.slow
def test_home_credit_is_described_from_its_latin_1_dictionary(real_data, tmp_path, open_page):
    source = real_data / "home_credit"
    shutil.copytree(source / "unlinked_1500", tmp_path / "data", copy_function=shutil.copyfile)
    (tmp_path / "data").chmod(0o755)
    dictionary = source / "HomeCredit_columns_description.csv"
    assert "\ufffd" in dictionary.read_text(encoding="utf-8", errors="replace")
    shutil.copy(dictionary, tmp_path / "data")
    result = explore(tmp_path, competition="home_credit", sample=False)
    page = open_page(result.folder / "eda.html")
    assert "DAYS_EMPLOYED holds 365243" in page.text
    assert "The feature block application already replaces this column" in page.text
    assert "Target rate by age band" in page.charts
    assert "Only " in select_kind(result, "join")[0]["headline"]
    described = dict(result.table["column", "description"].rows())
    assert described["AMT_ANNUITY"] == "Loan annuity"
    assert "Annuity of the Credit Bureau credit" in page.text
