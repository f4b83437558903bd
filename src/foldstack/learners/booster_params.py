"""Checking a booster's parameters, and merging them with the defaults."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from foldstack.core.labels import Task
from foldstack.core.matrix import View
from foldstack.errors import UserError, format_names, suggest
from foldstack.learners.contract import Job, checked_params

Params = dict[str, Any]

# The reasons for refusing a parameter that more than one library has.
WRITES_FILES = "a fit writes no files, since folds are fitted side by side"
READS_FILES = "a run could not keep the file, or notice a change to it"
NEEDS_EVERY_ROUND = "early stopping needs one metric's value after every round"
MAX_CLASHES = 3
CLASS_METRICS = r"auc|average_precision|binary|multi|m?error|mlogloss|ams"


@dataclass(frozen=True)
class ParamRules:
    """What a library's parameters may be here. All names are main names.

    `refused` lists names by the reason against them, where `name=value` allows that one value.
    `objectives` lists those that predict what each kind of task needs. `per_column` has the
    parameters with a value for each column, and the value that leaves a column alone.
    `column_lists` has those that list columns.
    """

    library: str
    reserved: Collection[str]
    refused: Mapping[str, Collection[str]]
    objective_name: str
    objectives: Mapping[str, Collection[str]]
    metric_name: str
    per_column: Mapping[str, float]
    column_lists: Collection[str]

    def check(self, params: Params, names: Mapping[str, str], job: Job) -> Params:
        """Return the parameters under their main names, with positions for columns' names."""
        given = checked_params(self.library, params, names, self.reserved)
        for spelling, value in params.items():
            if reason := self._find_objection(names[spelling], value, job.labels.task):
                raise UserError(
                    f"{self.library} cannot take {spelling}={value}: {reason}. "
                    "Remove it from params."
                )
        return {name: self._place_columns(name, value, job.rows) for name, value in given.items()}

    def _find_objection(self, name: str, value: Any, task: Task) -> str | None:
        for reason, entries in self.refused.items():
            for entry in entries:
                if entry.partition("=")[0] == name and entry != f"{name}={value}".lower():
                    return reason
        kind = "ranking" if task.is_ranking else task.kind
        if name == self.objective_name:
            # CatBoost's objectives take their own parameters after a colon.
            suitable = self.objectives[kind]
            if not any(f"{value}:".lower().startswith(f"{each}:".lower()) for each in suitable):
                return f"a {kind} task gets usable predictions only from {format_names(suitable)}"
        metrics = split_metrics(value) if name == self.metric_name else []
        if kind == "regression" and any(re.match(CLASS_METRICS, metric) for metric in metrics):
            return "it scores classes, and the target is an amount"
        if name == "learning_rate" and isinstance(value, int | float) and value <= 0:
            return "the rate must be above 0"
        return None

    def _place_columns(self, name: str, value: Any, rows: View) -> Any:
        width = len(rows.columns)
        # LightGBM aborts the process on a list that is too short. The others fill it up.
        is_list = name in self.per_column and isinstance(value, list | tuple)
        if is_list and self.library == "LightGBM" and len(value) != width:
            raise UserError(
                f"LightGBM's {name} has {len(value)} values for {width} features. Give one for "
                "each, or map the features' names to their values."
            )
        is_by_name = name in self.per_column and isinstance(value, Mapping)
        if not is_by_name and not (name in self.column_lists and isinstance(value, list | tuple)):
            return value
        positions = {column.name: index for index, column in enumerate(rows.columns)}
        # A fold step may drop a column in one fold and keep it in another.
        known = [c.name for source in (rows.matrix, *rows.step_outputs) for c in source.columns]

        def locate(column: str | int) -> int | None:
            if column in known:
                return positions.get(str(column))
            if str(column).isdigit() and int(column) < len(positions):
                return int(column)
            hint = suggest(str(column), positions)
            raise UserError(f"{self.library}'s {name} has {column}, which is no feature. {hint}")

        def locate_all(items: Collection[Any]) -> list[Any]:
            found = (locate_all(i) if isinstance(i, list | tuple) else locate(i) for i in items)
            return [each for each in found if each not in (None, [])]

        if not is_by_name:
            return locate_all(value)
        by_position = {locate(column): each for column, each in value.items()}
        return [by_position.get(index, self.per_column[name]) for index in range(len(positions))]


def split_metrics(value: Any) -> list[str]:
    texts = value if isinstance(value, list | tuple) else str(value).split(",")
    return [str(text).strip() for text in texts]


def merge_defaults(defaults: Params, given: Params, accepts: Callable[[Params], bool]) -> Params:
    """Return the given parameters over the defaults, less the fewest defaults that clash with them.

    Earlier defaults go first. If none is to blame, all stay, and the library says what is wrong.
    """
    open_names = [name for name in defaults if name not in given]
    for count in range(MAX_CLASHES + 1 if given else 0):
        for dropped in combinations(open_names, count):
            params = {n: value for n, value in defaults.items() if n not in dropped} | given
            if accepts(params):
                return params
    return defaults | given
