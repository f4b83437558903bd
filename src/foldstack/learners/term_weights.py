"""TF-IDF weights, which are learned from one fold's rows."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from foldstack.core.matrix import View

MIN_ROWS_PER_TERM = 2
MIN_LOG_RATIO = 0.5
# A solver keeps some 25 copies of the coefficients, which are terms by outputs.
MAX_TERMS, MAX_COEFFICIENTS = 600_000, 2_000_000


class TermWeights(TypedDict):
    """A feature's kept terms, their inverse document frequencies, and its rows' common length."""

    details: str
    feature: str
    terms: np.ndarray
    idf: np.ndarray
    length: float


def fit_term_weights(rows: View, outputs: int) -> list[TermWeights]:
    """Weight the commonest terms of each feature that lists any.

    A column of short texts gets shorter rows, as it would if the columns were one text. Otherwise
    each of its few terms would be the least penalised of all.
    """
    frequencies = {
        (details, feature): np.bincount(rows.count_terms(details, feature).indices)
        for details, matrix in rows.matrix.details.items()
        for feature in matrix.terms
    }
    kept, sizes = dict[tuple[str, str], np.ndarray](), dict[str, int]()
    for (details, feature), frequency in frequencies.items():
        max_terms = min(MAX_TERMS, MAX_COEFFICIENTS // outputs) // len(frequencies)
        terms = np.flatnonzero(frequency >= MIN_ROWS_PER_TERM)
        if len(commonest := np.argsort(-frequency[terms], kind="stable")[:max_terms]):
            kept[details, feature] = np.sort(terms[commonest]).astype(np.int32)
            sizes.setdefault(details, int(frequency[terms].sum()))
    weights = []
    for (details, feature), terms in kept.items():
        rarity = (1 + len(rows)) / (1 + frequencies[details, feature][terms])
        idf = 1 + np.log(rarity).astype(np.float32)
        length = (sizes[details] / max(sizes.values())) ** 0.5
        weights.append(
            TermWeights(details=details, feature=feature, terms=terms, idf=idf, length=length)
        )
    return weights


def favour_telling_terms(weights: TermWeights, rows: View, y: np.ndarray) -> TermWeights:
    """Scale up the terms that one of two classes uses more, by naive Bayes' log-count ratio.

    This is Wang and Manning's NBSVM, softened by a root. The rows' own values then tell of their
    labels, so they may train a model but are no feature.
    """
    name, terms = (weights["details"], weights["feature"]), weights["terms"]
    by_class = (rows.take(np.flatnonzero(y == code)).count_terms(*name) for code in (0, 1))
    counts = 1 + np.array([np.bincount(c.indices, minlength=c.shape[1])[terms] for c in by_class])
    shares = counts / counts.sum(axis=1, keepdims=True)
    scale = np.sqrt(MIN_LOG_RATIO + np.abs(np.log(shares[1] / shares[0])))
    return {**weights, "idf": weights["idf"] * scale.astype(np.float32)}


def apply_term_weights(weights: Sequence[TermWeights], rows: View) -> Any:
    """Return a sparse array of rows by kept terms, as scikit-learn's with `sublinear_tf`."""
    from scipy.sparse import hstack

    return hstack([_weigh(each, rows) for each in weights], format="csr")


def _weigh(weights: TermWeights, rows: View) -> Any:
    values = rows.count_terms(weights["details"], weights["feature"])[:, weights["terms"]]
    values.data = (1 + np.log(values.data, dtype=np.float32)) * weights["idf"][values.indices]
    lengths = np.sqrt(values.power(2).sum(axis=1)) / weights["length"]
    values.data /= np.repeat(lengths, np.diff(values.indptr))
    return values
