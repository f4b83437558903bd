"""step=scorecard from files to exports, and the steps that read its run."""

import csv
import json
import shutil
import sqlite3

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import foldstack
import toy
from foldstack import UserError
from foldstack.config.competition import Competition
from foldstack.runs.catalogue import Catalogue
from foldstack.runs.checksums import write_checksums
from foldstack.runs.writer import write_run_folder

ROWS = 3000
JOB, BIG, NOTE = '=job"; DROP TABLE applicants; --', "流水号 <script>", "late */ note"
JOBS = ["O'Brien", "=1+1", "<script>alert(1)</script>", '"; DROP', "教师", "-cmd, x"]


def loans():
    """Income is blank in 45 rows, 40 of them bad, and higher in February. BIG defeats float32."""
    random = np.random.default_rng(0)
    income, big, days, late = random.normal(size=(4, ROWS))
    job, owns = random.integers(6, size=ROWS), random.random(ROWS) < 0.5
    retired, february = random.random(ROWS) < 0.15, np.arange(ROWS) % 3 == 0
    income = np.where(february, np.abs(income) + 0.5, income)
    risk = -1 - income + 0.6 * big + 0.4 * (job - 2.5) - 0.8 * owns - 1.5 * retired + late / 2
    bad = random.random(ROWS) < 1 / (1 + np.exp(-risk))
    bad[:45] = np.arange(45) < 40
    return pl.DataFrame(
        {
            "id": np.arange(ROWS),
            "income": pl.Series((5 + income).round(1)).scatter(range(45), None),
            BIG: 20_240_000_000 + (10 * big).astype(int),
            "days": np.where(retired, 365243, -np.abs(2000 * days).astype(int)),
            JOB: np.array(JOBS)[job],
            NOTE: late.round(2),
            "owns": pl.Series(np.where(owns, "True", "False")).scatter(range(50, 90), None),
            "applied": np.where(february, "2024-02-10", "2024-01-10"),
            "bad": bad.astype(int),
        }
    )


def run(folder, *overrides, **keys):
    usual = {"step": "scorecard", "data_dir": folder / "data", "output_dir": folder / "out"}
    return foldstack.run(keys.pop("competition", "custom"), *overrides, threads=1, **usual | keys)


def read(file):
    """Read a CSV as a user would, removing the apostrophe that escapes a formula."""
    with file.open(encoding="utf-8-sig", newline="") as text:
        return [{k: v.removeprefix("'") for k, v in row.items()} for row in csv.DictReader(text)]


def sum_by_hand(table, applicant):
    total = next(float(row["points"]) for row in table if row["kind"] == "base")
    for name in {row["feature"] for row in table} - {""}:
        value, bins = applicant[name], [row for row in table if row["feature"] == name]

        def holds(row, value=value):
            if value is None or row["kind"] == "missing":
                return value is None and row["kind"] == "missing"
            if row["kind"] == "range":
                return float(row["low"] or "-inf") <= value < float(row["high"] or "inf")
            if row["kind"] == "special":
                return value == float(row["value"])
            return row["kind"] == "other" or value in json.loads(row["levels"])

        matches = sorted(filter(holds, bins), key=lambda row: row["kind"] in ("range", "other"))
        total += float(matches[0]["points"])
    return total


def score_in_sqlite(folder, rows, table="applicants"):
    names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in rows.columns)
    with sqlite3.connect(":memory:") as database:
        database.execute(f"CREATE TABLE {table} ({names})")
        marks = ", ".join("?" * rows.width)
        database.executemany(f"INSERT INTO {table} VALUES ({marks})", rows.rows())
        cursor = database.execute((folder / "scorecard.sql").read_text("utf-8"))
        place = [column[0] for column in cursor.description].index("score")
        return [row[place] for row in cursor]


def read_scores(result):
    return [float(row["score"]) for row in read(result.folder / "applicants.csv")]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("card")
    (folder / "data").mkdir()
    loans().write_csv(folder / "data/train.csv")
    test = loans().tail(200).drop("bad")
    test.write_csv(folder / "data/test.csv")
    test.select("id", bad=0).reverse().write_csv(folder / "data/sample_submission.csv")
    return folder


@pytest.fixture(scope="module")
def built(home):
    options = {"pdo": 10, "decimals": 2, "cuts": {"income": [4.1, 4.7, 5.3, 6.1]}}
    return run(home, run="card", scorecard=options)


def make_edge_cases(table):
    """Vary one applicant over each edge and its neighbours, each level, blanks and a new level."""
    usual, changes = loans().drop("bad").row(100, named=True), [(JOB, "astronaut")]
    for row in table:
        name = row["feature"]
        changes += [(name, level) for level in json.loads(row["levels"] or "[]")]
        changes += [(name, None)] * (row["kind"] == "missing")
        if name and (edge := row["low"] or row["value"]):
            below, above = np.nextafter(float(edge), [-np.inf, np.inf]).tolist()
            whole = isinstance(usual[name], int)
            near = [int(float(edge)) + step for step in (-1, 0, 1)]
            changes += [(name, value) for value in (near if whole else [below, float(edge), above])]
    return pl.DataFrame([usual | {name: v, "id": at} for at, (name, v) in enumerate(changes)])


def test_batch_single_row_moved_run_csv_and_sql_agree_on_edges_blanks_and_new_levels(
    home, built, tmp_path
):
    table = read(built.folder / "scorecard.csv")
    assert {row["feature"] for row in table} == {"", "income", BIG, "days", JOB, NOTE, "owns"}
    rows = make_edge_cases(table)
    rows.write_csv(tmp_path / "new.csv")
    shutil.copytree(built.folder, tmp_path / "out/submissions/custom/moved")
    keys = {"step": "predict", "data_dir": home / "data"}
    batch = run(tmp_path, test=tmp_path / "new.csv", **keys)
    scores = read_scores(batch)
    assert len(set(scores)) > 15
    assert [sum_by_hand(table, row) for row in rows.to_dicts()] == pytest.approx(scores)
    assert score_in_sqlite(built.folder, rows) == scores
    assert score_in_sqlite(built.folder, rows.with_columns(pl.col("owns") == "True")) == scores
    odds = 50 * 2 ** ((np.array(scores) - 600) / 10)
    np.testing.assert_allclose(batch.submission["bad"], 1 / (1 + odds))

    for at in (0, rows["owns"].is_null().arg_max(), rows[JOB].is_null().arg_max()):
        rows[at].drop("applied").write_csv(tmp_path / "one.csv")
        assert read_scores(run(tmp_path, test=tmp_path / "one.csv", **keys)) == [scores[at]]


def test_the_runs_own_test_rows_get_the_reloaded_cards_scores_in_the_samples_order(home, built):
    assert built.submission["id"].to_list() == [str(n) for n in range(2999, 2799, -1)]
    assert read_scores(built) == score_in_sqlite(built.folder, loans().tail(200).reverse())
    assert run(home, step="predict", run="card").submission.reverse().equals(built.submission)


def test_sql_on_a_table_that_lacks_a_column_fails(built):
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        score_in_sqlite(built.folder, loans().drop("income"))


def test_blanks_and_the_sentinel_get_the_points_that_their_own_rows_earn(built):
    card, bad = built.table, loans()["bad"]
    blank = card.filter(feature="income", kind="missing").row(0, named=True)
    assert blank["woe"] == pytest.approx(np.log((5 / (ROWS - bad.sum())) / (40 / bad.sum())))
    assert blank["points"] == round(10 / np.log(2) * blank["coefficient"] * blank["woe"], 2) < -30
    special = card.filter(feature="days", kind="special").row(0, named=True)
    assert (special["value"], special["points"] > 10) == (365243, True)
    assert card.filter(feature=JOB, kind="other")["points"].to_list() == [0]


def test_an_applicants_first_reason_is_the_bin_that_cost_most(built):
    table = read(built.folder / "scorecard.csv")
    base, applicants = table[:1], read(built.folder / "applicants.csv")
    for row, applicant in zip(loans().tail(200).reverse().to_dicts(), applicants, strict=True):
        lost = {}
        for code in {line["reason_code"] for line in table} - {""}:
            bins = [line for line in table if line["reason_code"] == code]
            common = [b for b in bins if float(b["goods"]) + float(b["bads"]) >= 0.05 * ROWS]
            points = sum_by_hand(base + bins, row) - float(base[0]["points"])
            lost[f"{code} {bins[0]['feature']}: "] = (
                max(float(b["points"]) for b in common) - points
            )
        assert applicant["reason_1"].startswith(max(lost, key=lost.get))


def test_gini_ks_and_bands_are_those_of_the_oof_file(built):
    oof, figures = pl.read_parquet(built.folder / "oof.parquet"), built.scores["scorecard"]
    bad, points = oof["target"].cast(int).to_numpy(), oof["points"].to_numpy()
    assert built.score == pytest.approx(roc_auc_score(bad, oof["stack"]))
    assert figures["oof"]["gini"] == pytest.approx(2 * roc_auc_score(bad, -points) - 1)
    assert figures["oof"]["ks"] == pytest.approx(ks_2samp(points[bad == 1], points[bad == 0])[0])
    for band in figures["bands"][:-1]:
        accepted = points >= float(band["band"].split()[0])
        expected = (accepted.mean(), bad[accepted].mean())
        assert (band["accepted"], band["accepted_bad_rate"]) == pytest.approx(expected)


def test_psi_by_month_is_finite_on_frozen_bins_though_one_is_empty(built):
    january, february = built.scores["scorecard"]["periods"]
    assert (january["period"], february["period"]) == ("2024-01", "2024-02")

    def shares(rows):
        income = rows["income"].to_numpy()
        bins = np.where(np.isnan(income), 5, np.digitize(income, [4.1, 4.7, 5.3, 6.1]))
        return np.bincount(bins, minlength=6) / len(bins)

    before, now = shares(loans()), shares(loans().filter(applied="2024-02-10"))
    assert now[0] == 0
    now = np.maximum(now, 1e-4)
    expected = np.sum((now - before) * np.log(now / before))
    assert february["features"]["income"] == pytest.approx(expected)
    assert february["features"][JOB] < 0.02 < 0.1 < february["psi"]


def test_no_cell_of_a_csv_would_run_as_a_formula(built):
    for name in ("scorecard.csv", "applicants.csv"):
        with (built.folder / name).open(encoding="utf-8-sig", newline="") as text:
            cells = [cell for row in csv.reader(text) for cell in row]
        risky = [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
        assert all(np.isfinite(float(cell)) for cell in risky)
        assert any(JOB in cell for cell in cells)


def test_the_page_opens_offline_and_shows_findings_rules_and_names_as_text(built, open_page):
    page = open_page(built.folder / "scorecard.html")
    wanted = ["special value 365243", "income has a large shift", "(other or unseen)", "0.5 added"]
    for text in (JOB, BIG, *JOBS, *wanted):
        assert text in page.text
    assert {"Bad rate", "KS: cumulative goods and bads", "PSI by feature"} <= set(page.charts)


def test_the_config_repeats_the_card_without_fitting_again(home, built):
    again = foldstack.run(built.folder / "config.yaml", output_dir=home / "out", threads=1)
    assert again.table.equals(built.table)
    assert again.scores["models"]["scorecard"]["cached"]


def test_noise_earns_a_card_no_oof_score(tmp_path):
    random = np.random.default_rng(0)
    rows = pl.DataFrame(random.normal(size=(500, 40))).with_columns(target=np.arange(500) % 2)
    toy.write(tmp_path / "data", rows, test_rows=0)
    result = run(tmp_path)
    assert result.scores["scorecard"]["training"]["auc"] > 0.7
    assert result.score == pytest.approx(0.5, abs=0.07)
    assert read_scores(result) == score_in_sqlite(result.folder, rows)


def test_sql_on_derived_features_reads_the_table_that_the_run_writes(tmp_path):
    rows = toy.table(900)
    toy.write(tmp_path / "data", rows.drop("x"))
    rows.select("id", paid="x").write_csv(tmp_path / "data/payments.csv")
    shop = {"tables": {"payments": {"file": "payments.csv", "key": "id"}}}
    result = run(tmp_path, competition=shop)
    assert 'derived by "payments"' in (result.folder / "scorecard.sql").read_text()
    for each in (result, run(tmp_path, competition=shop, step="predict")):
        inputs = pl.read_parquet(each.folder / "scorecard_inputs.parquet")
        assert score_in_sqlite(each.folder, inputs, "scorecard_inputs") == read_scores(result)

    raw = run(tmp_path, "scorecard.derived=false", "scorecard.table=loans", competition=shop)
    assert raw.score < result.score - 0.1
    assert score_in_sqlite(raw.folder, rows.tail(100), "loans") == read_scores(raw)
    (tmp_path / "data/payments.csv").unlink()
    assert read_scores(run(tmp_path, competition=shop, step="predict")) == read_scores(raw)


def test_history_steps_take_cards_and_pass_over_reports(home, built):
    run(home, "scorecard.max_features=1", run="small")

    config = {"competition": {"name": "custom"}}
    write_run_folder(built.folder.parent, "look", {"demo": False}, config, lambda folder: None)
    board = run(home, step="leaderboard").table
    assert (board["run"][0], board["run"][-1]) == ("card", "small")
    assert "look" not in board["run"]
    assert run(home, step="compare", against="card").table["high"][0] < 0
    assert Catalogue(home / "out", Competition()).find_run(None, trained=False).name == "small"
    for step in ("submit", "predict", "compare"):
        with pytest.raises(UserError, match="look is a report"):
            run(home, step=step, run="look")
    run(home, step="clean")
    assert run(home, step="predict", run="card").submission.reverse().equals(built.submission)


@pytest.mark.parametrize(
    ("change", "message"), [({"format": 99}, "newer foldstack"), ({"card": {}}, "is damaged")]
)
def test_a_newer_or_damaged_card_is_refused(built, tmp_path, change, message):
    folder = shutil.copytree(built.folder, tmp_path / "out/submissions/custom/card")
    file = folder / "fitted/card.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | change))
    write_checksums(file.parents[1])
    with pytest.raises(UserError, match=message):
        run(tmp_path, step="predict")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("target=days", "two classes"),
        ("scorecard.method=best", "scorecard.method=best is not valid"),
        ("scorecard.cuts.incom=[1]", "Did you mean income"),
        ("scorecard.cuts.owns=[1]", "owns holds levels"),
        ("scorecard.groups.owns=[[True],[Yes]]", "has no level Yes"),
        ("scorecard.period=aplied", "Did you mean applied"),
        ("scorecard.min_iv=50", "No feature earns a place"),
    ],
)
@pytest.mark.slow
def test_a_mistake_gets_its_cause_and_remedy(home, override, message):
    with pytest.raises(UserError, match=message):
        run(home, "target=bad", override, test=False)


def test_the_test_rows_get_their_history_from_their_own_file(tmp_path):
    rows = toy.table(900)
    toy.write(tmp_path / "data", rows.drop("x"))
    rows.select("id", paid="x")[:800].write_csv(tmp_path / "data/early.csv")
    rows.select("id", paid="x")[800:].write_csv(tmp_path / "data/late.csv")
    shop = {"tables": {"payments": {"file": "early.csv", "test_file": "late.csv", "key": "id"}}}
    result = run(tmp_path, competition=shop)
    assert roc_auc_score(rows["target"][800:], result.submission["target"]) > 0.85
    assert run(tmp_path, competition=shop, step="predict").submission.equals(result.submission)
