"""LightGBM's saved trees as arrays, which a compiled kernel applies several times as fast."""

import re
from dataclasses import dataclass

import numpy as np

# The kernel passes over every node of a tree, so the library is quicker on very large ones.
MAX_MEAN_NODES = 400
# These are flags of a node's decision_type, whose next two bits say which values are missing.
IS_CATEGORICAL, DEFAULTS_LEFT = 1, 2
NONE_MISSING, ZERO_MISSING = 0, 1
LINKS = {
    **dict.fromkeys(["binary sigmoid:1", "cross_entropy"], "logit"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "log"),
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile"], "identity"),
    **dict.fromkeys(["mape", "lambdarank", "rank_xendcg"], "identity"),
    "multiclass": "softmax",
}


@dataclass(frozen=True)
class Trees:
    """The `arrays` that `tree_walk.sweep_trees` takes, and the link from their sums."""

    arrays: tuple[np.ndarray, ...]
    link: str

    @classmethod
    def parse(cls, text: str) -> "Trees | None":
        """Return None for the rarer kinds of model, which are left to the library."""
        head, _, body = text.partition("\nend of trees")[0].partition("\nTree=0")
        objective = re.search(r"^objective=(.*?)( num_class:\d+)?$", head, re.MULTILINE)
        link = LINKS.get(objective[1]) if objective else None
        if not (link and body) or "\naverage_output" in head or "\nis_linear=1" in body:
            return None

        def read(key: str, dtype: type = np.int32) -> np.ndarray:
            return np.array(" ".join(re.findall(f"\n{key}=(.*)", body)).split(), dtype)

        leaves, decision, threshold = (
            read("num_leaves"),
            read("decision_type"),
            read("threshold", float),
        )
        missing = decision >> 2
        if (missing == ZERO_MISSING).any() or leaves.mean() > MAX_MEAN_NODES:
            return None
        # Where training had no missing value, the library takes one for zero.
        defaults_left = np.where(missing == NONE_MISSING, threshold >= 0, decision & DEFAULTS_LEFT)
        is_categorical = (decision & IS_CATEGORICAL).astype(bool)
        # Each tree lists the ends of its categorical nodes' bit sets, from 0 and in order.
        lengths, words = np.diff(read("cat_boundaries")), np.zeros(len(decision), np.int32)
        words[is_categorical] = lengths[lengths > 0]
        nodes = [read("split_feature"), read("left_child"), read("right_child"), defaults_left > 0]
        table = np.column_stack([*nodes, words, np.cumsum(words) - words]).astype(np.int32)
        bits, values = read("cat_threshold", np.uint32), read("leaf_value", float)
        return cls((leaves, table, _round_down(threshold), bits, values), link)

    def predict(self, inputs: np.ndarray, outputs: int) -> np.ndarray:
        from foldstack.learners.tree_walk import sweep_trees  # Importing numba takes a while.

        raw: np.ndarray = sweep_trees(inputs, *self.arrays, outputs)
        if self.link == "softmax":
            odds = np.exp(raw - raw.max(axis=1, keepdims=True))
            return np.asarray(odds / odds.sum(axis=1, keepdims=True))
        with np.errstate(over="ignore"):
            if self.link == "logit":
                return 1 / (1 + np.exp(-raw))
            return np.exp(raw) if self.link == "log" else raw


def _round_down(thresholds: np.ndarray) -> np.ndarray:
    """Return float32 thresholds that part float32 values as the library's float64 ones do."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
