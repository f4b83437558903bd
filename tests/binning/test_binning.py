"""Bins and their weights of evidence, against independent references."""

from itertools import combinations, groupby, pairwise
from typing import get_args

import numpy as np
import polars as pl
import pytest
from scipy.special import xlogy
from scipy.stats import chi2_contingency
from sklearn.tree import DecisionTreeClassifier

from foldstack.binning import merging
from foldstack.binning.cuts import find_roundest
from foldstack.binning.fitting import bin_features
from foldstack.binning.options import Binning, Method, Screening
from foldstack.binning.sample import Feature, Outcomes, read_series
from foldstack.binning.special import find_special_values


def binned(values, bad, weight=None, **options):
    feature = read_series(pl.Series("x", values))
    outcomes = Outcomes(np.array(bad, np.uint8), weight)
    return next(bin_features([feature], outcomes, Screening(**options)))[0]


def rising(rows=4000, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    return x, random.random(rows) < 1 / (1 + np.exp(1.5 - x))


def ranges(table):
    return [b for b in table.bins if b.kind == "range"]


def cuts(table):
    return [b.low for b in ranges(table)[1:]]


def test_woe_and_iv_are_optbinnings_on_the_same_cuts():
    from optbinning import OptimalBinning

    x, bad = rising()
    x, given = x.round(1), [-1.0, 0.0, 0.5, 1.2]
    x[:300], x[300:500] = np.nan, -999
    ours = binned(x, bad, cuts={"x": given})
    theirs = OptimalBinning(
        user_splits=given, user_splits_fixed=[True] * 4, special_codes=[-999], monotonic_trend=None
    )
    table = theirs.fit(x, bad.astype(int)).binning_table.build()[:-1]
    assert [b.kind for b in ours.bins[-2:]] == ["special", "missing"]
    np.testing.assert_array_equal(ours.column("rows"), table["Count"])
    np.testing.assert_allclose(ours.column("woe"), table["WoE"].astype(float), rtol=1e-12)
    assert ours.iv == pytest.approx(theirs.binning_table.iv, rel=1e-12)


@pytest.mark.parametrize("method", get_args(Method))
@pytest.mark.parametrize(("bins", "share"), [(3, 0.01), (8, 0.15)])
def test_every_method_keeps_the_most_bins_and_the_minimum_share(method, bins, share):
    table = binned(*rising(), method=method, bins=bins, min_share=share)
    assert 2 <= len(ranges(table)) <= bins
    assert min(b.rows for b in ranges(table)) >= share * 4000
    assert table.iv > 0.4


@pytest.mark.parametrize("method", get_args(Method))
@pytest.mark.parametrize(
    "values",
    [[np.nan] * 40, [7.0] * 40, [1.0] + [np.nan] * 39, [-1e300, 1e300] * 20, [None, "a"] * 20],
)
def test_a_column_with_little_to_cut_still_gets_finite_weights(method, values):
    table = binned(values, [0, 0, 1, 1] * 10, method=method)
    assert table.column("rows").sum() == 40
    assert np.isfinite(table.column("woe")).all()


def test_equal_width_and_equal_frequency_are_what_they_say():
    x, bad = np.arange(1001.0) ** 2, np.arange(1001) % 2
    assert cuts(binned(x, bad, method="equal_width", bins=4)) == [250_000, 500_000, 750_000]
    table = binned(x, bad, method="equal_frequency", bins=4)
    assert [b.rows for b in ranges(table)] == [250, 250, 250, 251]


def test_the_tree_cuts_where_scikit_learns_does():
    x, bad = rising()
    x = np.clip(x * 4, -9, 9).round()
    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=5, min_samples_leaf=200)
    nodes = tree.fit(x[:, None], bad).tree_
    expected = sorted(np.ceil(nodes.threshold[nodes.feature == 0]))
    assert cuts(binned(x, bad, method="tree", bins=5, min_share=0.05)) == expected


def test_chi_merge_leaves_only_neighbours_that_differ():
    table = binned(*rising(), method="chi_merge", bins=30, min_share=0)
    counts = [[b.goods, b.bads] for b in ranges(table)]
    assert len(counts) > 4
    assert max(chi2_contingency(pair, correction=False).pvalue for pair in pairwise(counts)) < 0.05


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize("seed", range(6))
def test_the_best_shape_is_the_best_of_all_partitions(turns, seed):
    counts = np.random.default_rng(seed).integers(5, 150, size=(9, 2)).astype(float)

    def worth(starts):
        merged = np.add.reduceat(counts, [0, *starts])
        rows = merged.sum(axis=1)
        turned = np.count_nonzero(np.diff(np.sign(np.diff(merged[:, 1] / rows))))
        if turned > turns or rows.min() < 120:
            return -np.inf
        costs = merging.COST_OF_A_BIN * len(rows) + merging.COST_OF_A_TURN * turned
        return 2 * xlogy(merged, merged / rows[:, None]).sum() - costs

    best = max(worth(starts) for size in range(5) for starts in combinations(range(1, 9), size))
    starts = merging.MERGERS["one_turn" if turns else "monotone"](counts, merging.Limits(5, 120))
    assert worth(starts) == pytest.approx(best)


def test_a_noisy_rise_stays_monotone_and_a_real_valley_turns_unless_forbidden():
    for seed in range(5):
        assert (np.diff([b.woe for b in ranges(binned(*rising(800, seed)))]) < 0).all()
    x, bad = rising()
    x = np.where(np.arange(len(x)) % 2, 4 + x, -4 - x)
    for method, turns in (("one_turn", 1), ("monotone", 0)):
        woe = [b.woe for b in ranges(binned(x, bad, method=method))]
        assert np.count_nonzero(np.diff(np.sign(np.diff(woe)))) == turns


def test_a_bin_with_no_bads_has_the_stated_smoothing_and_a_tiny_one_is_neutral():
    x, bad = [0] * 12 + [1] * 100 + [None] * 3, [0] * 12 + [0, 1] * 50 + [1] * 3
    pure, mixed, tiny = binned(x, bad, cuts={"x": 1}).bins
    assert pure.woe == pytest.approx(np.log((12.5 / 62) / (0.5 / 53)))
    assert mixed.woe == pytest.approx(np.log((50 / 62) / (50 / 53)))
    assert (tiny.rows, tiny.woe) == (3, 0)


def test_a_weight_of_two_is_the_row_twice():
    x, bad = rising()
    x, weight = np.clip(x * 4, -9, 9).round(), np.where(bad, 2, 1)
    weighted = binned(x, bad, weight.astype(float), min_share=0)
    assert weighted == binned(x.repeat(weight), bad.repeat(weight), min_share=0)


def test_sentinels_are_found_and_honest_extremes_are_not():
    random = np.random.default_rng(0)
    days, counts = -random.integers(18_000, size=5000), random.poisson(0.4, 5000)
    cases = [
        ([*days, *[365243] * 1000], [365243]),
        ([*counts, *[98] * 12, 96], [98]),
        ([*random.integers(90, size=5000), *[-1] * 50, *[9999] * 50], [-1, 9999]),
        ([*random.normal(size=500), *[-999] * 20, *[-998] * 20], [-999, -998]),
        ([*random.integers(120, size=5000), *[-9999] * 300, *[-8888] * 300], [-9999, -8888]),
        ([*random.integers(120, size=5000), *np.repeat(range(-9, -3), 40)], [*range(-9, -3)]),
        ([*random.integers(60, size=5000), *np.repeat(range(993, 1000), 40)], [*range(993, 1000)]),
        ([*days, 365243], []),
        (random.integers(-40, 90, size=5000), []),
        (random.lognormal(10, 1.5, 5000).round(-4), []),
        (random.integers(-2, 9, size=5000), []),
        (counts, []),
        ([0] * 4900 + [1] * 100, []),
    ]
    for values, expected in cases:
        assert find_special_values(np.sort(np.array(values, float))) == expected


def test_the_user_may_name_special_values_or_have_none():
    x, bad = rising()
    x[:200], x[200:300] = 365243, 0
    for options, expected in (
        ({}, [365243]),
        ({"special": {"x": 0}}, [0]),
        ({"special": {"x": []}}, []),
        ({"find_special": False}, []),
    ):
        assert [b.value for b in binned(x, bad, **options).bins if b.kind == "special"] == expected


def test_cuts_are_round_numbers_that_part_the_same_rows():
    above, up_to = np.array([[1, 2], [0.2871, 0.3112], [-3, 7], [19_500, 24_000], [-0.71, -0.69]]).T
    assert find_roundest(above, up_to).tolist() == [2, 0.3, 0, 20_000, -0.7]


def test_a_float32_value_is_compared_with_the_cut_as_written():
    table = binned([0.0, 1.0] * 20, [0, 1] * 20, cuts={"x": 0.7})
    assert float(np.float32(0.7)) < 0.7
    assert table.locate(Feature("x", np.array([0.7], np.float32))).tolist() == [0]


def test_levels_are_grouped_by_risk_and_many_rare_ones_stand_for_the_unseen():
    random = np.random.default_rng(0)
    levels = [*np.repeat(list("abcd"), 500), *(f"rare {number}" for number in range(400))]
    bad = random.random(2400) < np.r_[np.repeat([0.1, 0.5, 0.1, 0.5], 500), [0.8] * 400]
    safe, risky, other, _ = binned(levels, bad, bins=2).bins
    assert (set(safe.levels), set(risky.levels)) == ({"a", "c"}, {"b", "d"})
    assert (other.kind, other.rows) == ("other", 400)
    assert other.woe < risky.woe
    given = binned(levels, bad, groups={"x": [["a", "b"], "c"]})
    assert given.column("rows").tolist() == [1000, 500, 900, 0]


def test_a_code_of_several_columns_is_tried_in_all_but_only_outside_their_range():
    random = np.random.default_rng(0)
    is_coded = np.arange(2000) < 100
    columns = {
        "months": np.where(is_coded, -9, random.integers(90, size=2000)),
        "trades": np.where(is_coded, -9, random.integers(50, size=2000)),
        "few": np.where(is_coded, -9, random.integers(5, size=2000)),
        "change": random.integers(-30, 30, size=2000),
    }
    features = [Feature(name, values.astype(float)) for name, values in columns.items()]

    def list_coded(**options):
        fitted = bin_features(features, Outcomes(is_coded.astype("u1")), Binning(**options))
        return [each.name for each, _ in fitted if any(b.value == -9 for b in each.bins)]

    assert list_coded() == ["months", "trades", "few"]
    assert list_coded(find_special=False, special_codes=[-9], special={"few": []}) == [
        "months",
        "trades",
        "change",
    ]


@pytest.mark.parametrize("method", ["one_turn", "monotone", "tree", "chi_merge"])
@pytest.mark.parametrize("flags", [(0, 1), ("no", "yes")])
def test_a_rare_flag_gets_a_bin_only_if_it_is_strong(method, flags):
    random, is_set = np.random.default_rng(0), np.arange(4000) < 120
    values = np.array(flags)[is_set.astype(int)]
    strong, weak = (random.random(4000) < np.where(is_set, rate, 0.06) for rate in (0.68, 0.09))
    assert binned(values, strong, method=method).iv > 0.7
    assert binned(values, weak, method=method).iv == 0
    assert binned(values, strong, method=method, min_share=0.05).iv == 0
    assert binned(values, strong, method=method, min_share=0.05, keep="x").iv > 0.7


def test_a_score_that_few_rows_have_is_binned_among_those_rows():
    x, bad = rising(6000)
    assert len(ranges(binned(np.where(np.arange(6000) < 540, x, np.nan), bad))) >= 4


@pytest.mark.parametrize("method", get_args(Method))
def test_infinity_is_in_the_end_ranges_and_apart_from_blanks(method):
    x, bad = rising()
    x[:300], x[300:600], x[600:900], bad[:300] = np.inf, -np.inf, np.nan, True
    table = binned(x, bad, method=method)
    assert np.isfinite(cuts(table)).all()
    assert table.bins[-1].rows == 300
    ends = table.locate(Feature("x", np.array([-np.inf, np.inf])))
    assert ends.tolist() == [0, len(ranges(table)) - 1]


@pytest.mark.parametrize(
    ("trend", "signs"), [("up", [1]), ("down", [-1]), ("valley", [-1, 1]), ("peak", [1])]
)
def test_a_features_trend_is_the_only_shape_that_it_may_take(trend, signs):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1.3, 8000)
    steps = np.sign(
        np.diff(
            [
                b.bad_rate
                for b in ranges(binned(x, random.random(8000) < x**2 / 2, trend={"x": trend}))
            ]
        )
    )
    assert [sign for sign, _ in groupby(steps)] == signs


def test_a_small_bin_with_no_bads_does_not_break_the_trend_of_the_points():
    x = np.repeat([0, 1, 2], [110, 1500, 400])
    bad = np.r_[[0] * 110, [1] * 5, [0] * 1495, [1] * 100, [0] * 300]
    assert (np.diff([b.woe for b in ranges(binned(x, bad, trend={"x": "up"}))]) < 0).all()
