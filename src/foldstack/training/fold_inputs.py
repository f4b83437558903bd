"""What a learner is given on each split: its rows, its fold steps' columns and its context."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import replace
from functools import partial

from foldstack.cache.store import Entry
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.learners.contract import Context, Job, Learner, RoundLearner, Shape
from foldstack.training import memory, step_work
from foldstack.training.cache_keys import CacheKeys
from foldstack.training.predictions import Dataset
from foldstack.training.scheduler import Unit, Work, all_stored
from foldstack.validation.folds import Split


class FoldInputs:
    """One model's inputs. `steps` has each split's fold steps, and `errors` says why any failed."""

    def __init__(self, data: Dataset, keys: CacheKeys, deadline: float | None) -> None:
        self.data, self.keys, self.model = data, keys, keys.model
        self._unfitted = self.model.create_learner()
        self.context = Context(data.size, keys.workspace.seed, deadline=deadline)
        self.subsample_factor = self.model.choose_subsample_factor(
            data.size, len(data.train.columns)
        )
        self.errors: list[str] = []
        self.splits = list(dict.fromkeys((*data.folds.validating, *data.folds.predicting)))
        with_rounds = self.splits if isinstance(self._unfitted, RoundLearner) else []
        self.stopping_splits = {s.key: s for split in with_rounds for s in split.stopping_splits}
        by_key = self.stopping_splits | {split.key: split for split in self.splits}
        self.steps = {key: self._plan_steps(split) for key, split in by_key.items()}

    @property
    def learner(self) -> Learner:
        """A new instance each time, so that nothing passes from one fit to another on `self`."""
        return self.model.create_learner()

    def fit_steps(self, split_keys: Iterable[str]) -> Generator[Sequence[Unit], None, bool]:
        """Fit these splits' fold steps, and return whether all of them are now stored."""
        for wave in self.model.group_in_waves([self.steps[key] for key in split_keys]):
            yield wave
            if not all_stored(wave):
                return False
        return True

    def measure_shape(self, hurry: float = 1) -> Shape:
        """Return the shape of a fit in this much more hurry, with the stored steps' columns."""
        model = replace(self.model, hurry=self.model.hurry * hurry)
        factor = model.choose_subsample_factor(self.data.size, len(self.data.train.columns))
        rows = round((max(len(s.train) for s in self.splits) + self.data.added_rows) / factor)
        done = [unit.entry for unit in self.steps[self.splits[0].key] if unit.entry.exists()]
        width = len(self.data.train.columns)
        width += sum(len(entry["columns"]) - len(entry.get("dropped", ())) for entry in done)
        # A row subsample keeps the rare class, which becomes that much more common.
        balance = min(1, 2 * self.data.labels.rarest_share * factor)
        shape = Shape(model.task, rows, max(width, 1), model.hurry / factor, balance=balance)
        return replace(shape, terms=self.data.train.total_terms / len(self.data.labels))

    def estimate_memory(self) -> int:
        return memory.estimate_fit(self._unfitted, self.measure_shape())

    def plan_fit(self, split: Split, entry: Entry, prepare: Callable[[], Work]) -> Unit:
        title = f"{self.model.name}, {split.name}"
        return Unit(title, entry, prepare, self.estimate_memory, self.errors)

    def build_job(self, split: Split) -> Job:
        model, shape = self.model, self.measure_shape()
        rows = round(self.data.size / self.subsample_factor)
        context = replace(self.context, rows=rows, seed=model.seed, device=model.device)
        context = replace(context, hurry=shape.hurry, balance=shape.balance)
        samplers = tuple(recipe() for recipe in model.samplers.values())
        key = self.keys.digest_rows(split)
        return Job(*self.take_labelled(split, "train"), context, samplers=samplers, rows_key=key)

    def take_labelled(self, split: Split, role: str) -> tuple[View, Labels]:
        if role == "train":
            steps = [step.entry for step in self.steps[split.key]]
            view, labels = self.keys.rows.take_training(split, steps)
        else:
            view, labels = self.take_rows(split, role), self.data.labels.take(split.valid)
        if self.subsample_factor > 1:
            kept, labels = labels.subsample(self.subsample_factor, self.model.seed)
            view = view.take(kept)
        return view, labels.prepare_for_learner(self.model.task)

    def take_rows(self, split: Split, role: str) -> View:
        return self.data.view(split, role, [step.entry for step in self.steps[split.key]])

    def _plan_steps(self, split: Split) -> list[Unit]:
        units: list[Unit] = []
        estimate = partial(memory.estimate_step, self.keys.rows.matrix)
        for name, visible in zip(self.model.steps, self.model.visible_step_counts, strict=True):
            earlier = [unit.entry for unit in units[:visible]]
            entry = self.keys.locate_step(name, split, earlier)
            prepare = partial(self._prepare_step, name, split, earlier)
            units.append(Unit(f"{name}, {split.name}", entry, prepare, estimate, self.errors))
        return units

    def _prepare_step(self, name: str, split: Split, earlier: Sequence[Entry]) -> Work:
        step, train, labels, valid = self.keys.rows.take_step_inputs(name, split, earlier)
        fresh = self.model.steps[name]()
        return partial(step_work.fit_step, step, fresh, name, train, labels, valid, self.context)
