"""Each kind of generated feature finds the structure that is planted for it."""

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist

import toy
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, Matrix, View
from foldstack.fold_steps.generated import Generated
from foldstack.fold_steps.likeness import Likeness
from foldstack.learners.contract import Context
from matrices import TASKS, sample

ROWS = 6000
CONTEXT = Context(ROWS)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def generated(signal, **columns):
    """The features made for plain number columns, among some of noise."""
    random = np.random.default_rng(1)
    columns |= {f"noise{n}": random.normal(size=ROWS) for n in range(3)}
    values = np.column_stack(list(columns.values())).astype(np.float32)
    rows = View.of(Matrix(values, tuple(Column(name, "raw") for name in columns)))
    labels = Labels(TASKS["l2"], signal + signal.std() * random.normal(size=ROWS) / 2)
    return Generated().fit(rows, labels, CONTEXT)[1]


def test_a_ratio_is_found(random):
    debt, income = random.lognormal(size=(2, ROWS))
    features = generated(np.log(debt / income), debt=debt, income=income)
    name = next(name for name in ("debt_over_income", "income_over_debt") if name in features)
    assert abs(np.corrcoef(np.log(features[name]), np.log(debt / income))[0, 1]) > 0.9999


def test_integer_codes_are_encoded_and_integer_amounts_are_not(random):
    shop, age = random.integers(400, size=ROWS), random.integers(18, 90, size=ROWS)
    features = generated(random.normal(size=400)[shop] + age / 20, shop=shop, age=age)
    assert {"mean_label_by_shop", "count_of_shop"} <= features.keys()
    assert "mean_label_by_age" not in features


def test_a_pair_of_codes_is_encoded(random):
    user, item = random.integers(200, size=ROWS), random.integers(5, size=ROWS)
    signal = random.normal(size=200)[user] + random.normal(size=(200, 5))[user, item]
    assert "mean_label_by_user_and_item" in generated(signal, user=user, item=item)


def test_places_get_their_neighbours_labels_and_a_smooth_slope_does_not(random):
    east, north = random.random((2, ROWS))
    for signal, is_place in (
        (np.sin(40 * east) * np.sin(40 * north) + east + north, True),
        (east + north, False),
    ):
        features = generated(signal, east=east, north=north)
        assert any("nearest_in" in name for name in features) == is_place


@pytest.mark.parametrize("step", [Generated(), Likeness()])
@pytest.mark.parametrize("task", ["multiclass", "l1"])
def test_a_row_gets_the_same_features_alone_as_in_a_batch(step, task):
    matrix, labels = sample(task)
    state, trained = step.fit(View(matrix, np.arange(400)), labels.take(np.arange(400)), CONTEXT)
    batch = step.transform(View(matrix, np.arange(400, 600)), state, CONTEXT)
    alone = step.transform(View(matrix, np.array([407])), state, CONTEXT)
    np.testing.assert_array_equal([alone[n][0] for n in trained], [batch[n][7] for n in trained])


def test_likeness_is_the_distance_to_the_nearest_row_outside_one_inner_fold():
    matrix, labels = sample("multiclass")
    state, trained = Likeness().fit(View.of(matrix), labels, CONTEXT)
    fold = state["cells"] % 10
    distances = cdist(state["points"], state["points"])
    expected = np.where(fold[:, None] != fold, distances, np.inf).min(axis=1)
    np.testing.assert_allclose(
        np.sort(trained["distance_to_1_nearest"]), np.sort(expected), rtol=1e-6
    )


@pytest.mark.parametrize("space", [" ", ""])
def test_a_word_in_free_text_is_found_in_english_and_chinese(space, random, tmp_path):
    words = [f"w{chr(97 + n)}" if space else chr(0x4E00 + n) for n in range(26)]
    drawn = random.integers(26, size=(900, 8))
    titles = [space.join(words[n] for n in row) for row in drawn]
    frame = pl.DataFrame(
        {"id": range(900), "title": titles, "target": (drawn[:, 2:6] == 0).any(axis=1)}
    )
    toy.write(tmp_path / "data", frame)
    result = toy.run(tmp_path, "cv.folds=2")
    assert result.score > 0.85
    again = toy.run(tmp_path, step="predict", test="test.csv")
    assert again.submission.equals(result.submission)
    assert toy.run(tmp_path, "cv.folds=2", exclude="title_words").score < 0.65


def test_two_columns_that_say_nothing_alone_are_paired_among_stronger_ones(random):
    """Where two totals disagree, the label is far higher."""
    strong, total = random.normal(size=(14, ROWS)), random.lognormal(size=ROWS)
    is_off = random.random(ROWS) < 0.15
    columns = {f"strong{n}": values for n, values in enumerate(strong)}
    columns |= {"total": total, "check": total * np.where(is_off, 1.001, 1)}
    features = generated(strong.sum(axis=0) + 6 * is_off, **columns)
    assert {"total_over_check", "check_over_total"} & features.keys()


def test_a_digit_is_made_only_if_it_matters(random):
    cents, weight = random.integers(100, 90_000, size=(2, ROWS))
    signal = (cents % 10 == 7) * 3 + cents / 3e4 + weight / 3e4
    features = generated(signal, price=cents / 100, weight=weight / 100)
    assert [name for name in features if name.startswith("digit")] == ["digit_0.01_of_price"]
    np.testing.assert_array_equal(features["digit_0.01_of_price"], cents % 10)
