import numpy as np
import pandas as pd
import pytest
from scipy.stats import percentileofscore
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from foldstack.fold_steps.encoding import Count, Dummy, Label, OneHot, Rank

NAN = np.nan
TRAIN = pd.DataFrame({"city": [0, 0, 0, 1, 1, 3, NAN], "size": [7, 7, -2.5, 7, 30, 30, 7]})
NEW = pd.DataFrame({"city": [0, 2, 4, NAN, 3], "size": [7, 8, 30, NAN, 99]})


def test_a_count_is_of_the_other_training_rows(stepped):
    train, new, _ = stepped(Count(["city", ["city", "size"]]), TRAIN, NEW)
    assert train["city_count"].tolist() == [2, 2, 2, 1, 1, 0, 0]
    assert new["city_count"].tolist() == [3, 0, 0, 1, 1]
    assert new["city_and_size_count"].tolist() == [2, 0, 0, 0, 0]


def test_categories_are_grouped_alike_in_a_large_table_and_a_small_one(stepped):
    codes = np.random.default_rng(0).choice([0, 1, 3, 4, NAN], size=(300, 2))
    frame = pd.DataFrame(codes, columns=["city", "city_of_birth"])
    train, new, _ = stepped(Count([list(frame)]), frame, frame[:9])
    sizes = frame.groupby(list(frame), dropna=False).transform("size")
    assert train.iloc[:, -1].tolist() == (sizes - 1).tolist()
    assert new.iloc[:, -1].tolist() == sizes[:9].tolist()


def test_a_rank_is_scipys_percentile_among_the_training_rows(stepped, tables):
    train, new = tables
    output = stepped(Rank(), train, new)[1]
    for name in train:
        expected = percentileofscore(train[name].dropna(), new[name], "mean") / 100
        np.testing.assert_allclose(output[f"{name}_rank"], expected, rtol=1e-6)


def test_ranks_within_groups_are_pandas_and_a_new_group_has_none(stepped, tables):
    train, new = tables
    output, output_new, _ = stepped(Rank("gaps", within="ties"), train, new)
    groups = train.groupby("ties")["gaps"]
    expected = (groups.rank() - 0.5) / groups.transform("count")
    np.testing.assert_allclose(output["gaps_rank_in_ties"], expected, rtol=1e-6)
    assert output_new["gaps_rank_in_ties"][new["ties"] > 8].isna().tolist()[:2] == [True, True]


def test_a_categorys_levels_are_ranked_by_their_counts(stepped):
    output = stepped(Rank("city"), TRAIN, NEW)[1]["city_rank"]
    np.testing.assert_allclose(output, [4.5 / 6, 0, 0, NAN, 0.5 / 6], rtol=1e-6)


def test_labels_are_scikit_learns_and_no_longer_categories(stepped):
    _, output, state = stepped(Label("*"), TRAIN, NEW)
    reference = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=NAN).fit(TRAIN)
    np.testing.assert_array_equal(output, reference.transform(NEW))
    assert [column["levels"] for column in state["columns"]] == [0, 0]


def test_one_hot_flags_are_scikit_learns(stepped):
    output = stepped(OneHot(["city", "size"]), TRAIN, NEW)[1]
    reference = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(TRAIN)
    np.testing.assert_array_equal(output, reference.transform(NEW))
    assert list(output)[2:6] == ["city_level_3", "city_is_missing", "size_is_-2.5", "size_is_7"]


@pytest.mark.parametrize(
    ("step", "names"),
    [
        (Dummy(), ["size", "city_level_1", "city_level_3", "city_is_missing"]),
        (OneHot("size", most=2), ["city", "size_is_7", "size_is_30"]),
    ],
)
def test_dummies_omit_the_commonest_value_and_most_omits_the_rarest(stepped, step, names):
    assert list(stepped(step, TRAIN)[0]) == names
