"""What each learner's sweep searches, and how the user's keys change that."""

from typing import Any

import yaml

from foldstack.config.models import ModelSpec
from foldstack.config.sweep import Dimension, Sweep
from foldstack.errors import UserError, suggestion
from foldstack.system.installation import CONF

Space = dict[str, Dimension]


def _range(low: float, high: float, group: str | None = None, log: bool = True) -> Dimension:
    return Dimension(low=low, high=high, log=log, group=group)


def _share(low: float, group: str | None = None, high: float = 1.0) -> Dimension:
    return _range(low, high, group, log=False)


FOREST = {"min_samples_leaf": _range(1, 100), "max_features": _share(0.1)}
# A booster's learning rate is left out: a lower one nearly always wins by a hair, so a search
# would drift to the slowest trials.
LEARNERS: dict[str, Space] = {
    "LightGBM": {
        "num_leaves": _range(4, 255, "depth and leaves"),
        "max_depth": _range(3, 12, "depth and leaves", log=False),
        "min_data_in_leaf": _range(5, 300, "leaf size and weight"),
        "min_sum_hessian_in_leaf": _range(1e-3, 20.0, "leaf size and weight"),
        "bagging_fraction": _share(0.5, "row and column fractions"),
        "feature_fraction": _share(0.15, "row and column fractions"),
        "lambda_l1": _range(1e-3, 10.0, "L1 and L2"),
        "lambda_l2": _range(1e-2, 100.0, "L1 and L2"),
        "min_gain_to_split": _range(1e-4, 1.0, "split gain"),
    },
    "XGBoost": {
        "max_depth": _range(2, 10, "depth and leaves", log=False),
        "min_child_weight": _range(0.1, 100.0, "leaf size and weight"),
        "subsample": _share(0.5, "row and column fractions"),
        "colsample_bytree": _share(0.15, "row and column fractions"),
        "reg_alpha": _range(1e-3, 10.0, "L1 and L2"),
        "reg_lambda": _range(1e-2, 100.0, "L1 and L2"),
        "gamma": _range(1e-4, 5.0, "split gain"),
    },
    # Its symmetric trees ignore min_data_in_leaf.
    "CatBoost": {
        "depth": _range(3, 8, "depth and leaves", log=False),
        "subsample": _share(0.5, "row and column fractions"),
        "rsm": _share(0.15, "row and column fractions"),
        "l2_leaf_reg": _range(0.3, 100.0, "L1 and L2"),
        "random_strength": _range(0.01, 10.0, "split gain"),
    },
    "MLP": {
        "hidden": Dimension(choices=([64], [128, 64], [256, 128], [128, 128, 128]), group="size"),
        "bins": Dimension(choices=(0, 4, 8, 16), group="size"),
        "dropout": _share(0.0, "dropout", 0.5),
        "input_dropout": _share(0.0, "dropout", 0.2),
        "learning_rate": _range(5e-4, 1e-2, "steps"),
        "weight_decay": _range(1e-3, 0.5, "steps"),
    },
    "Scorecard": {
        "bins": _range(3, 15),
        "max_features": _range(2, 40),
        "min_iv": _range(0.005, 0.2),
    },
    "Linear": {"C": _range(1e-4, 100.0)},
}
# scikit-learn's, by the start of the class's name.
ESTIMATORS: dict[str, Space] = {
    "LogisticRegression": {"C": _range(1e-3, 100.0)},
    "SV": {"C": _range(0.03, 30.0), "gamma": _range(1e-3, 1.0)},
    "DecisionTree": {"max_depth": _range(2, 16, log=False), "min_samples_leaf": _range(1, 200)},
    "RandomForest": FOREST,
    "ExtraTrees": FOREST,
    "KNeighbors": {
        "n_neighbors": _range(3, 150),
        "weights": Dimension(choices=("uniform", "distance")),
    },
    "AdaBoost": {"n_estimators": _range(30, 300), "learning_rate": _range(0.03, 1.5)},
    "Ridge": {"alpha": _range(0.01, 1e4)},
    "Lasso": {"alpha": _range(1e-5, 1.0)},
}
# CatBoost samples columns only on the CPU.
NOT_ON_GPU = ("rsm",)


def space_for(name: str, spec: ModelSpec, sweep: Sweep, device: str = "cpu") -> Space:
    """The learner's own, less what the user's params fix, changed by `sweep.space`."""
    learner = spec.recipe()
    names = learner.main_names() if hasattr(learner, "main_names") else None
    for given in sweep.space:
        if names and given not in names:
            raise UserError(
                f"sweep.space: {name} has no parameter {given}. {suggestion(given, names)}"
            )

    def main(parameter: str) -> str:
        return str((names or {}).get(parameter, parameter))

    fixed = {*map(main, _users_params(name, spec)), *(NOT_ON_GPU if device == "cuda" else ())}
    usual = {} if sweep.only else _usual(spec)
    space = {n: dimension for n, dimension in usual.items() if n not in fixed}
    for given, dimension in sweep.space.items():
        if dimension is None:
            space.pop(main(given), None)
        else:
            group = dimension.group or getattr(_usual(spec).get(main(given)), "group", None)
            space[main(given)] = dimension.model_copy(update={"group": group})
    if not space:
        raise UserError(
            f"There is nothing to search for {name}. Give a range, such as "
            "sweep.space.NAME='{low: 1, high: 9}'."
        )
    return space


def _usual(spec: ModelSpec) -> Space:
    estimator = spec.recipe.arguments.get("estimator")
    if estimator is None:
        return LEARNERS.get(spec.recipe.name, {})
    kind = str(estimator[0] if isinstance(estimator, list) else estimator).rpartition(".")[2]
    return next((space for start, space in ESTIMATORS.items() if kind.startswith(start)), {})


def _users_params(name: str, spec: ModelSpec) -> list[str]:
    """Those that differ from the shipped model's, which are only where a search starts."""
    file = CONF / "model" / f"{name}.yaml"
    shipped: dict[str, Any] = yaml.safe_load(file.read_bytes()) if file.is_file() else {}
    params = spec.recipe.arguments.get("params") or {}
    return [n for n, value in params.items() if value != shipped.get("params", {}).get(n)]
