"""Holding a submission's values to those that the sample file shows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from foldstack.data.classes import check_sample_takes_numbers, spell_labels
from foldstack.data.label_lists import spell_listed_labels
from foldstack.data.submission_format import SubmissionFormat
from foldstack.validation.metrics import Metric


def match_sample_values(
    layout: SubmissionFormat,
    given: Mapping[str, str],
    metric: Metric,
    typed: Sequence[str],
    examples: pl.DataFrame,
) -> SubmissionFormat:
    """Spell labels as the submission needs them, and refuse a sample that shows other values."""
    shown = examples.to_series() if examples.width == 1 else None
    if metric.top:
        return replace(layout, labels=spell_listed_labels(typed, given, shown), top=metric.top)
    if metric.reads != "labels":
        if shown is not None:
            check_sample_takes_numbers(shown, typed, metric.name)
        shown = None
    return replace(layout, labels=spell_labels(typed, given, shown))
