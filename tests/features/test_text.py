"""TF-IDF of free text, against scikit-learn's and in whole runs."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import yaml
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.preprocessing import normalize

import toy
from foldstack import UserError
from foldstack.blocks import terms
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, Matrix, View
from foldstack.features import text_features, vocabulary
from foldstack.features.encoding import Layout
from foldstack.learners.contract import Context, Job
from foldstack.learners.term_weights import apply_term_weights, fit_term_weights
from foldstack.learners.text_linear import TextLinear
from matrices import TASKS

ENGLISH = ["a", "red", "fox", "Foxes", "naïve", "runs", "running", "42", "far", "away!", "\t", "😀"]
CHINESE = "的一是在不了有和人这中大为上个国我以要他"
TRAIN, NEW = np.arange(150), np.arange(150, 200)


def draw_texts(words, rows, space=" ", seed=0):
    random = np.random.default_rng(seed)
    return [space.join(random.choice(list(words), random.integers(3, 9))) for _ in range(rows)]


def encode(texts):
    listed = terms.ngrams(pl.DataFrame({"text": texts}), "text")
    details = Layout.fit(("", c) for c in listed[:, 1:]).encode(listed, len(texts))
    return Matrix(np.empty((len(texts), 0), np.float32), (), details={"text": details})


def fit_references(texts):
    """Return scikit-learn's TF-IDF of the words and of the characters, fitted on TRAIN."""
    words = {"ngram_range": (1, 2), "token_pattern": rf"[{CHINESE}]|[^\W\d_{CHINESE}]+|\d+"}
    texts = np.array([text or "" for text in texts])
    return [
        TfidfVectorizer(min_df=2, sublinear_tf=True, **keys).fit(texts[TRAIN]).transform(texts)
        for keys in (words, {"ngram_range": (2, 5), "analyzer": "char_wb"})
    ]


@pytest.mark.parametrize(("words", "space"), [(ENGLISH, " "), (CHINESE, "")])
def test_a_folds_weights_are_those_that_scikit_learn_fits_on_its_rows(words, space, monkeypatch):
    monkeypatch.setattr(terms, "CHARACTERS_PER_CHUNK", 300)
    monkeypatch.setattr(vocabulary, "TERMS_PER_CHUNK", 1000)
    texts = [None, "", *draw_texts(words, 196, space), "zebra zebra", None]
    matrix = encode(texts)
    weights = fit_term_weights(View(matrix, TRAIN), outputs=1)
    for each, expected in zip(weights, fit_references(texts), strict=True):
        ours = apply_term_weights([each], View.of(matrix))
        assert ours.shape == expected.shape
        # The terms come in another order, which the rows' products do not depend on.
        products = [(values @ values.T).toarray() for values in (ours, expected)]
        np.testing.assert_allclose(*products, atol=1e-5)


def test_saved_runs_can_rely_on_the_hashes():
    listed = terms.ngrams(pl.DataFrame({"text": ["Ａ 好"]}), "text").row(0)[1:]  # noqa: RUF001
    assert listed == (
        [1638310280, 2218656370, 507129518],
        [3152699195, 3950511275, 3898410781, 1397566662, 178130480, 3616641971],
    )


def fit_and_predict(matrix, task, y, **params):
    labels, learner = Labels(TASKS[task], y), TextLinear(params)
    model, _ = learner.fit(Job(View(matrix, TRAIN), labels.take(TRAIN), Context(len(y))))
    return learner.predict(model, View(matrix, NEW), labels.task, 1)[:, 0]


def test_a_regression_is_scikit_learns_ridge_and_ignores_other_new_rows():
    texts = draw_texts(ENGLISH, 200)
    y = np.array([text.count("fox") for text in texts], float)
    inputs = np.hstack([values.toarray() for values in fit_references(texts)])
    expected = Ridge(alpha=0.5).fit(inputs[TRAIN], y[TRAIN]).predict(inputs[NEW])
    predicted = fit_and_predict(encode(texts), "l2", y, C=2)
    np.testing.assert_allclose(predicted, expected, atol=5e-3)
    changed = fit_and_predict(encode([*texts[:160], *["red zebras"] * 40]), "l2", y, C=2)
    np.testing.assert_array_equal(changed[:10], predicted[:10])


def test_two_classes_get_a_logistic_regression_of_terms_scaled_by_naive_bayes():
    texts = draw_texts(ENGLISH, 200)
    y, scaled = np.array(["fox" in text for text in texts], int), []
    for values in (sparse.toarray() for sparse in fit_references(texts)):
        logs = MultinomialNB().fit(values[TRAIN] > 0, y[TRAIN]).feature_log_prob_
        scaled.append(normalize(values * np.sqrt(0.5 + np.abs(logs[1] - logs[0]))))
    inputs = np.hstack(scaled)
    reference = LogisticRegression(C=3, tol=1e-8).fit(inputs[TRAIN], y[TRAIN])
    predicted = fit_and_predict(encode(texts), "binary", y, C=3)
    np.testing.assert_allclose(predicted, reference.predict_proba(inputs[NEW])[:, 1], atol=2e-3)


def test_a_categorys_rarer_levels_are_learned_beside_the_text():
    brand = 50 + np.arange(200, dtype=np.float32)[:, None] % 10
    matrix = replace(encode(["the same"] * 200), values=brand, columns=(Column("brand", "", 99),))
    y = brand[:, 0].astype(float) % 3
    np.testing.assert_allclose(fit_and_predict(matrix, "l2", y, C=1000), y[NEW], atol=0.02)


def test_a_links_path_is_ignored_unless_it_is_the_whole_text():
    texts = [f"{before}https://a.example/{path}" for before in ("see ", "") for path in "xy"]
    rows = terms.ngrams(pl.DataFrame({"text": texts}), "text")[:, 1:].rows()
    assert (rows[0] == rows[1], rows[2] == rows[3]) == (True, False)


def test_a_model_trimmed_to_some_rounds_is_the_one_fitted_for_them():
    texts = draw_texts(ENGLISH, 200)
    rows, labels = (
        View.of(encode(texts)),
        Labels(TASKS["l2"], np.array(list(map(len, texts)), float)),
    )
    job, learner = Job(rows, labels, Context(200)), TextLinear()
    trimmed = learner.trim(learner.fit(replace(job, watched=(rows, labels)))[0], 3)
    np.testing.assert_array_equal(trimmed["path"], learner.fit(replace(job, rounds=3))[0]["path"])


def write_reviews(folder, kind, words=CHINESE, space=""):
    """The target counts the first word in the body and the second in the title, less the third."""
    title, body = (draw_texts(words, 700, space, seed) for seed in (1, 2))
    split = (lambda text: text.split()) if space else list
    signal = np.array(
        [
            (words[0] in split(b)) + (words[1] in split(t)) - (words[2] in split(b))
            for t, b in zip(title, body, strict=True)
        ]
    )
    target = {
        "binary": (signal > 0).astype(int),
        "multiclass": np.array(["bad", "fair", "good"])[np.sign(signal) + 1],
        "regression": 50 + 10 * signal + np.random.default_rng(0).normal(size=700),
    }[kind]
    frame = pl.DataFrame({"id": range(700), "title": title, "body": body, "target": target})
    toy.write(folder / "data", frame)


@pytest.mark.parametrize(
    ("kind", "metric", "words", "space"),
    [
        ("multiclass", "accuracy", CHINESE, ""),
        ("regression", "r2", [str(number) for number in range(1000, 1020)], " "),
    ],
)
def test_several_columns_of_chinese_or_of_numbered_words_are_learned(
    kind, metric, words, space, tmp_path
):
    write_reviews(tmp_path, kind, words, space)
    assert toy.run(tmp_path, "cv.folds=3", model="tfidf", metric=metric).score > 0.75


@pytest.mark.slow
def test_the_preset_adds_text_models_whose_saved_run_predicts_the_same(tmp_path):
    write_reviews(tmp_path, "binary")
    preset = yaml.safe_load((toy.ROOT / "conf/preset/standard.yaml").read_text())
    others = [name for name, model in preset.items() if "text" not in model["when"]]
    overrides = ["cv.folds=2", *(f"preset.{name}=null" for name in others)]
    run = toy.run(tmp_path, *overrides, preset="standard", metric="auc", run="first")
    assert run.oof.columns[3:] == ["tfidf", "lightgbm_text", "stack"]
    assert run.score > 0.9
    test = pl.read_csv(tmp_path / "data/test.csv")
    blank = test[:1].with_columns(id=pl.lit(9999, pl.Int64), title=None, body=None)
    pl.concat([test[:5], blank]).write_csv(tmp_path / "later.csv")
    later = toy.run(tmp_path, step="predict", run="first", test=tmp_path / "later.csv").submission
    assert later[:5].equals(run.submission[:5])
    assert 0 < later["target"][5] < 1


def test_a_table_without_text_gets_no_text_model_and_says_so_if_asked(tmp_path):
    toy.write(tmp_path / "data", toy.table(200))
    run = toy.run(tmp_path, "cv.folds=2", "preset.lightgbm=null", preset="quick")
    assert run.oof.columns[3:] == ["linear", "stack"]
    with pytest.raises(UserError, match="its rows have no free text"):
        toy.run(tmp_path, "cv.folds=2", model="tfidf")


def test_a_large_corpus_gets_only_words_and_is_still_learned(tmp_path, monkeypatch):
    monkeypatch.setattr(text_features, "MAX_CHARACTERS_FOR_NGRAMS", 1000)
    write_reviews(tmp_path, "binary")
    assert toy.run(tmp_path, "cv.folds=2", model="tfidf", metric="auc").score > 0.85
    (stored,) = (tmp_path / "out/submissions").rglob("run.json")
    assert stored.read_text().count('"characters": false') == 2


def test_the_texts_of_extra_rows_are_trained_on(tmp_path):
    write_reviews(tmp_path, "binary")
    rows = pl.read_csv(tmp_path / "data/train.csv")
    rows[:150].write_csv(tmp_path / "data/train.csv")
    rows[150:].drop("id").write_csv(tmp_path / "original.csv")
    alone, helped = (
        toy.run(tmp_path, "cv.folds=2", model="tfidf", metric="auc", extra_train=extra).score
        for extra in (None, tmp_path / "original.csv")
    )
    assert helped > alone + 0.03
