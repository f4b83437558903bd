"""The training loop that the networks share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Task
from foldstack.core.matrix import View
from foldstack.learners import losses
from foldstack.learners.contract import Curve, Job, RoundLearner, Shape
from foldstack.learners.optimiser import Optimiser
from foldstack.learners.scaled_view import Scaling

Params = Mapping[str, Any]


class NeuralLearner(RoundLearner):
    """A network on scaled inputs. Its model has the weights after each round in `history`.

    Each round is longer than the last by `growth`, since noisy data is learned in a few dozen steps
    and clean data in thousands.
    """

    first_round_steps: int
    growth: float
    max_eval_rows: float = np.inf

    def resolve_params(self, shape: Shape) -> dict[str, Any]:
        raise NotImplementedError

    def start_training(
        self, scaling: Scaling, params: Params, job: Job, start: np.ndarray
    ) -> tuple[Optimiser, Artifacts]:
        """Return a network whose raw scores are `start`, and what `apply` needs to know of it."""
        raise NotImplementedError

    def apply(self, model: Artifacts, inputs: np.ndarray, task: Task, is_exact: bool) -> np.ndarray:
        """Predict with the last weights. An exact value does not depend on the row's batch."""
        raise NotImplementedError

    def fit(self, job: Job) -> tuple[Artifacts, list[float]]:
        params, task = self.resolve_params(job.shape), job.labels.task
        scaling = Scaling.fit(job.rows, params["bins"])
        centre, spread = losses.fit_target_scale(job.labels)
        targets = ((job.labels.columns() - centre) / spread).astype(np.float32)
        start = losses.to_raw_scores(task, targets.mean(axis=0))
        trainer, layout = self.start_training(scaling, params, job, start)
        weight = np.ones(len(targets)) if job.labels.weight is None else job.labels.weight
        weight = weight.astype(np.float32)[:, None]
        inputs, targets, weight = map(trainer.put, (scaling.apply(job.rows), targets, weight))
        if job.watched:
            eval_rows, truth = job.watched
            if (factor := len(truth) / self.max_eval_rows) > 1:
                kept, truth = truth.subsample(factor, job.context.seed)
                eval_rows = eval_rows.take(kept)
            eval_inputs, truth = scaling.apply(eval_rows), losses.rescale(truth, centre, spread)

        batch, curve = params["batch_size"], Curve(params["patience"], job.context)
        history: list[np.ndarray] = []
        order = np.empty(0, dtype=np.int64)
        for number in range(job.rounds or params["rounds"]):
            steps = round(self.first_round_steps * self.growth**number)
            while len(order) < steps * batch:
                order = np.append(order, trainer.random.permutation(len(inputs)))
            for step, rows in enumerate(trainer.put(order[: steps * batch].reshape(steps, batch))):
                if step % 100 == 0:
                    job.context.check_clock()
                trainer.step(inputs[rows], targets[rows], weight[rows])
            order = order[steps * batch :]
            # Half precision costs no accuracy, and early stopping keeps every round's weights.
            history = [*history[: len(curve.losses)], trainer.average_weights().astype(np.float16)]
            if job.watched:
                predicted = self.apply({**layout, "history": history}, eval_inputs, task, False)
                if curve.is_done_after(losses.average_loss(truth, predicted)):
                    break
        model = {**layout, "history": np.array(history), "target": [centre, spread]}
        return {**scaling.to_artifacts(), **model}, curve.losses

    def trim(self, model: Artifacts, rounds: int) -> Artifacts:
        return {**model, "history": model["history"][rounds - 1 : rounds]}

    def predict(self, model: Artifacts, rows: View, task: Task, threads: int) -> np.ndarray:
        centre, spread = model["target"]
        pieces = Scaling.from_artifacts(model).apply_in_pieces(rows)
        return np.concatenate([self.apply(model, p, task, True) for p in pieces]) * spread + centre
