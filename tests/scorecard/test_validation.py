"""What a validator asks of a card: out of time, features, statistics, cut-off, monitoring."""

import numpy as np
import polars as pl
import pytest
import yaml
from scipy.stats import chi2_contingency, norm
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

import foldstack
from foldstack import UserError
from foldstack.binning.options import Fitting
from foldstack.binning.sample import Outcomes, read_series
from foldstack.binning.stability import compare_counts
from foldstack.scorecard import stability
from foldstack.scorecard.card import fit_card
from foldstack.scorecard.performance import Bands
from scorecard.loan_book import build, make_loans, predict, read_csv

HELD_OUT = ("cv.time=applied", "cv.holdout=0.2")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("cards")


@pytest.fixture(scope="module")
def decayed(home):
    keys = ("scorecard.cutoff.approval=0.8", "scorecard.reason_texts.年龄=申请人太年轻, 或太老")
    return build(home, make_loans(decays=True), *HELD_OUT, *keys, run="decayed")


def test_the_card_that_is_handed_in_is_the_one_that_was_validated_out_of_time(decayed):
    loans, figures = make_loans(decays=True), decayed.scores["scorecard"]
    held = loans.filter(~pl.read_parquet(decayed.folder / "woe.parquet")["fitted"])
    assert held["applied"].min() > loans["applied"][4500]
    points, bad = foldstack.load(decayed.folder).predict_points(held), held["status"] == "bad"
    later = figures[figures["leading"]]
    assert later["gini"] == pytest.approx(2 * roc_auc_score(bad, -points) - 1)
    assert later["gini"] < figures["oof"]["gini"] - 0.2
    assert sum(band["rows"] for band in later["bands"]) == held.height
    approved = bad.filter(points >= figures["cutoff"])
    assert later["cutoff"]["approved_bad_rate"] == pytest.approx(approved.mean())


def test_the_page_leads_with_the_out_of_time_result_its_alarms_and_the_cut_off(decayed, open_page):
    page, figures = open_page(decayed.folder / "scorecard.html"), decayed.scores["scorecard"]
    summary = page.text.partition("Validation")[0]
    assert f"Out of time, Gini is {figures['out_of_time']['gini']:.3f}" in summary
    assert f"The cut-off is {figures['cutoff']:g} points" in summary
    for words in ("bad rate has shifted", "understates the risk", "ranks worse", "has not seen"):
        assert words in summary
    assert {"Bad rate by bin over time", "Calibration by band"} <= set(page.charts)


def test_a_refit_is_on_all_rows_and_so_is_a_card_with_no_holdout(home, decayed):
    loans = make_loans(decays=True)
    for result in (build(home, loans, *HELD_OUT, "scorecard.refit=true"), build(home, loans)):
        assert (
            result.table.filter(feature="income").select(pl.sum("goods") + pl.sum("bads")).item()
            == 6000
        )
        later, held = result.scores["scorecard"]["out_of_time"], decayed.scores["scorecard"]
        assert later["gini"] == pytest.approx(held["out_of_time"]["gini"], abs=0.03)


def test_fragments_calendar_parts_and_clocks_stay_off_unless_named(home):
    loans, random = make_loans(decays=True), np.random.default_rng(1)
    is_bad = (loans["status"] == "bad").to_numpy() ^ (random.random(6000) < 0.3)
    loans = loans.with_columns(
        name=pl.Series([f"Ann {n}x{'ov' if bad else 'en'}" for n, bad in enumerate(is_bad)]),
        serial=pl.col("id") * 3 + random.integers(90, size=6000),
        base_rate=(pl.col("applied").dt.month() + pl.col("applied").dt.year()) % 7,
        opened=pl.col("applied")
        - pl.duration(days=pl.Series(random.integers(900, size=6000) + 200 * ~is_bad)),
    )
    keys = {"id": "id", "scorecard": {"period": "applied"}}
    used = set(build(home, loans, **keys).scores["scorecard"]["features"])
    assert used == {"income", "debt/income", "年龄", "home", "days_from_applied_to_opened"}
    named = build(home, loans, "scorecard.keep=[name_ending,serial]", **keys)
    assert {"name_ending", "serial"} <= set(named.scores["scorecard"]["features"])


def test_p_values_and_vifs_are_those_of_a_plain_fit_on_the_woe_file(decayed):
    rows = pl.read_parquet(decayed.folder / "woe.parquet").filter("fitted")
    table = read_csv(decayed, "coefficients.csv")
    woe = rows[[f"woe_{name}" for name in table["feature"]]].to_numpy()
    fit = LogisticRegression(C=1e12, tol=1e-10).fit(woe, 1 - rows["bad"])
    design, good = np.c_[np.ones(len(woe)), woe], fit.predict_proba(woe)[:, 1]
    errors = np.sqrt(np.linalg.inv(design.T * good * (1 - good) @ design).diagonal()[1:])
    np.testing.assert_allclose(table["unpenalised"], fit.coef_[0], rtol=1e-3)
    np.testing.assert_allclose(table["standard_error"], errors, rtol=1e-3)
    z = table["unpenalised"] / table["standard_error"]
    np.testing.assert_allclose(table["p_value"], 2 * norm.sf(z))
    others = woe[:, 1:], woe[:, 0]
    assert table["vif"][0] == pytest.approx(
        1 / (1 - LinearRegression().fit(*others).score(*others))
    )


def test_selection_by_psi_drops_the_feature_that_drifts(home):
    loans = make_loans().with_columns(pl.col("debt/income") + (pl.col("id") > 5000) * 0.15)
    assert "debt/income" in build(home, loans).scores["scorecard"]["features"]
    kept = build(home, loans, "scorecard.max_psi=0.1").scores["scorecard"]["features"]
    assert set(kept) == {"income", "年龄", "home"}


def test_exported_bins_give_the_same_card_and_an_edit_changes_it(home, tmp_path):
    first = build(home, make_loans())
    again = build(home, make_loans(), experiment=first.folder / "bins.yaml")
    assert again.table.equals(first.table)
    assert again.score == first.score
    bins = yaml.safe_load((first.folder / "bins.yaml").read_bytes())
    bins["scorecard"]["cuts"]["debt/income"] = [0.45, 0.6]
    (tmp_path / "edited.yaml").write_text(yaml.safe_dump(bins))
    typed = ("scorecard.cuts.年龄=[40,50]", "scorecard.groups.home=[[own,family],[rent]]")
    table = build(home, make_loans(), *typed, experiment=tmp_path / "edited.yaml").table
    assert table.filter(feature="debt/income")["low"].drop_nulls().to_list() == [0.45, 0.6]
    assert table.filter(feature="年龄")["low"].drop_nulls().to_list() == [40, 50]
    assert table.filter(feature="home")["bin"][0] == "own, family"


@pytest.mark.parametrize(
    "rule",
    ["cutoff.points=530.2", "cutoff.approval=0.7", "cutoff.bad_rate=0.06", "cutoff.cost=4", ""],
)
def test_a_cut_off_meets_its_rule_and_decides_alike_everywhere(home, rule):
    loans, key = make_loans(), f"scorecard.{rule}" if rule else "threshold.at=0.3"
    result = build(home, loans, key, test=loans.drop("status"))
    cutoff, rows = result.scores["scorecard"]["cutoff"], read_csv(result, "applicants.csv")
    approved, oof = rows["decision"] == "approve", result.oof
    assert approved.equals(rows["score"] >= cutoff, check_names=False)
    assert (foldstack.load(result.folder).predict(loans) == "good").tolist() == approved.to_list()

    def rate(lowest):
        return (oof.filter(pl.col("points") >= lowest)["target"] == "bad").mean()

    riskiest, safest = (
        rows.filter(approved)["probability"].max(),
        rows.filter(~approved)["probability"].min(),
    )
    assert {
        "cutoff.points=530.2": cutoff == 531,
        "cutoff.approval=0.7": abs(approved.mean() - 0.7) < 0.01,
        "cutoff.bad_rate=0.06": rate(cutoff) <= 0.06 < rate(cutoff - 1),
        "cutoff.cost=4": riskiest <= 1 / 5 < safest,
        "": riskiest <= 0.3 < safest,
    }[rule]


def test_a_cut_off_by_bad_rate_is_validated_on_rows_that_did_not_choose_it(home):
    result = build(home, make_loans().drop("applied"), "scorecard.cutoff.bad_rate=0.06")
    oof, approved = result.oof.with_columns(bad=pl.col("target") == "bad"), []
    for fold in range(3):
        others = oof.filter(pl.col("fold") != fold)
        levels = others["points"].unique().sort()
        lowest = next(
            p for p in levels if others["bad"].filter(others["points"] >= p).mean() <= 0.06
        )
        approved += oof.filter(pl.col("points") >= lowest, fold=fold)["bad"].to_list()
    reported = result.scores["scorecard"]["oof"]["cutoff"]
    assert reported["approved_bad_rate"] == pytest.approx(np.mean(approved))


def test_reason_codes_outlast_a_rebuild_and_take_the_users_words(home, decayed):
    other = build(home, make_loans(seed=1).drop("income"), "scorecard.reason_codes.home=H1")
    first, second = (dict(r.table["feature", "reason_code"].rows()) for r in (decayed, other))
    assert (second["年龄"], second["home"]) == (first["年龄"], "H1")
    rows = read_csv(decayed, "applicants.csv")
    assert f"{first['年龄']} 申请人太年轻, 或太老" in rows["reason_2"]
    assert (rows["points_lost_1"] >= rows["points_lost_2"]).all()
    assert rows["points_lost_3"].is_null().equals(rows["reason_3"].is_null(), check_names=False)


def test_monitoring_sets_a_labelled_later_sample_beside_development(home, decayed, open_page):
    later = make_loans(3000, seed=2).with_columns(
        pl.col("income") - 8, status=pl.when(pl.col("id") % 10 > 0).then("status")
    )
    result = predict(home, later, run="decayed")
    known = read_csv(result, "applicants.csv").with_columns(later["status"]).drop_nulls("status")
    bad, figures = known["status"] == "bad", result.scores["scorecard"]["new_results"]
    assert figures["auc"] == pytest.approx(roc_auc_score(bad, -known["score"]))
    assert figures["expected_rate"] == pytest.approx(known["probability"].mean())
    declined = bad.filter(known["decision"] == "decline")
    assert figures["cutoff"]["declined_bad_rate"] == pytest.approx(declined.mean())
    text = open_page(result.folder / "monitoring.html").text
    for words in ("income has a large shift", "overstates", "What the cut-off did", "out of time"):
        assert words in text


def test_monitoring_a_like_sample_with_no_labels_raises_no_alarm(home, decayed, open_page):
    result = predict(home, make_loans(400, seed=3).drop("status"), run="decayed")
    assert result.scores["scorecard"]["alarms"] == []
    assert "no outcomes" in open_page(result.folder / "monitoring.html").text


def test_the_shift_test_is_scipys_and_its_noise_is_the_95th_percentile_of_chance():
    reference, sample = np.array([[500.0, 300, 150, 50], [40, 35, 15, 10]])
    expected = max(chi2_contingency([reference, sample], lambda_=n).pvalue for n in (0, 1))
    assert compare_counts(reference, sample).p_value == pytest.approx(expected)
    random = np.random.default_rng(0)
    draws = zip(*(random.multinomial(n, reference / 1000, 1000) for n in (3000, 600)), strict=True)
    shifts = [compare_counts(*pair) for pair in draws]
    assert np.mean([shift.psi > shift.noise for shift in shifts]) == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize(("rows", "periods"), [(600, 36), (3000, 24), (6000, 120)])
def test_random_periods_seldom_raise_an_alarm_and_a_planted_shift_does(rows, periods):
    loans = make_loans(rows)
    features = list(map(read_series, loans.drop("id", "applied", "status")))
    outcomes = Outcomes((loans["status"] == "bad").to_numpy().astype("u1"))
    card, everything = fit_card(features, outcomes, Fitting()), np.arange(rows)
    positions, known = card.locate(features, rows), stability.KnownOutcomes(everything, outcomes)
    bands, random = Bands.fit(card.score(positions), 10, None), np.random.default_rng(0)

    def raise_alarms(order):
        split = dict(enumerate(np.array_split(order, periods)))
        measured = stability.measure_periods(card, bands, positions, split, known, everything)
        return list(stability.describe_shifts(measured))

    runs = 2400 // periods
    assert sum(bool(raise_alarms(random.permutation(rows))) for _ in range(runs)) <= runs / 20
    drifting = np.argsort(loans["income"].to_numpy() + random.normal(0, 12, rows))
    assert any(alarm.startswith("income has") for alarm in raise_alarms(drifting))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["scorecard.cutoff.points=500", "scorecard.cutoff.cost=2"], "has both points and cost"),
        (["scorecard.cutoff.points=500", "threshold.at=0.2"], "both set the cut-off"),
        (["scorecard.cutoff.bad_rate=0.0001", "exclude=income"], "No cut-off gives"),
        (["scorecard.trend.home=up"], "home holds levels"),
        (["scorecard.reason_texts.incom=low"], "Did you mean income"),
        (["scorecard.reason_codes.income=a", "scorecard.reason_codes.home=A"], "has A twice"),
    ],
)
def test_a_mistake_gets_its_cause_and_remedy(home, overrides, message):
    with pytest.raises(UserError, match=message):
        build(home, make_loans(), *overrides)
