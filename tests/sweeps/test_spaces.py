"""No parameter of a search space is silently ignored."""

from dataclasses import replace

import numpy as np
import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

import matrices
from foldstack.config.models import ModelSpec
from foldstack.config.sweep import Sweep
from foldstack.core.matrix import View
from foldstack.learners.contract import Context, Job
from foldstack.sweeps.spaces import resolve_space
from foldstack.sweeps.trials import override_params
from foldstack.system.installation import CONF
from foldstack.training.models import Model


@pytest.mark.parametrize("name", sorted({f.stem for f in CONF.glob("model/*.yaml")} - {"tabicl"}))
@pytest.mark.slow
def test_each_dimension_changes_the_fitted_model(name):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        spec = ModelSpec.model_validate(OmegaConf.to_container(compose(f"model/{name}").model))
    matrix, labels = matrices.sample("l2" if name == "lasso" else "binary", rows=300)
    model = Model(name, spec.recipe, labels.task)
    if "n_estimators" in spec.recipe.arguments["params"]:
        model = override_params(model, {"n_estimators": 8})
    # With a key, as in a sweep, so that shared bins cannot hide a parameter either.
    job = Job(View.of(matrix), labels, Context(300), rounds=5, rows_key=f"spaces {name}")
    job = replace(job, labels=labels.prepare_for_learner(labels.task))

    def predicted(**params):
        learner = override_params(model, params).learner()
        return learner.predict(learner.fit(job)[0], job.rows, labels.task, 1)

    for parameter, dimension in resolve_space(name, spec, Sweep()).items():
        low, *_, high = dimension.choices or (dimension.low, dimension.high)
        high = min(high, 60) if parameter == "n_estimators" else high
        assert not np.allclose(predicted(**{parameter: low}), predicted(**{parameter: high})), (
            parameter
        )


def test_a_parameter_that_the_user_fixed_under_any_name_is_not_searched():
    spec = ModelSpec(_target_=matrices.LEARNERS["lightgbm"], params={"reg_lambda": 3})
    sweep = Sweep(space={"max_depth": None, "subsample": [0.5, 1]})
    space = resolve_space("lightgbm", spec, sweep)
    assert not {"lambda_l2", "max_depth", "subsample"} & space.keys()
    assert space["bagging_fraction"].choices == (0.5, 1)
