"""The classes of a target: which one is positive, and how a submission spells them."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from foldstack.data.column_lookup import find_column
from foldstack.errors import UserError, format_names, suggest

TRUE_WORDS, FALSE_WORDS = (
    ("yes", "y", "true", "t", "on", "是"),
    ("no", "n", "false", "f", "off", "否"),
)
EVENTS = re.compile(
    r"\b(positive|pos|bad|default(ed|er|s)?|fraud(ulent|ster)?|churn(ed|er)?|charged? ?off|chgoff"
    r"|written off|delinquent|overdue|late|bankrupt(cy)?|attrited|exited|spam|anomaly|abnormal"
    r"|malignant)\b|坏|违约|逾期|欺诈|流失|异常"
)
NON_EVENTS = re.compile(
    r"\b(negative|neg|good|(re)?paid|p ?i ?f|current|normal|legit(imate)?|genuine|ham|benign"
    r"|retained|stayed)\b|好|正常"
)
NEGATION = re.compile(
    r"\b(did not|didnt|never|not|non|no) |\b(non|not|no|un)(?=paid|fraud|default|churn|spam)"
    r"|没有|[未不非无没]"
)


def find_class(text: str, classes: Sequence[str]) -> str | None:
    """Find the class that a text means, whatever its letter case, or its spelling of a number."""
    if (exact := find_column(text, classes)) is not None:
        return exact
    if (number := _to_number(text)) is not None:
        return next((name for name in classes if _to_number(name) == number), None)
    synonyms = next((words for words in (TRUE_WORDS, FALSE_WORDS) if text.lower() in words), ())
    return next((name for name in classes if name.lower() in synonyms), None)


def find_class_by_figure(text: str, classes: Sequence[str]) -> str | None:
    """Find a class even if only one side has a unit, since format 1 stored 36 months as 36."""
    if (name := find_class(text, classes)) is not None:
        return name
    if _to_number(text) is None:
        return find_class(_strip_unit(text), classes)
    found = [name for name in classes if _to_number(_strip_unit(name)) == _to_number(text)]
    return found[0] if len(found) == 1 else None


def choose_positive(
    classes: Sequence[str], given: str | None, columns: Sequence[str]
) -> str | None:
    """Return the class that is the event, or None if nothing says which of the two is.

    `columns` are those that the sample submission has for predictions.
    """
    if given is not None:
        if (positive := find_class_by_figure(given, classes)) is None:
            raise UserError(f"positive={given} is not a class. {suggest(given, classes)}")
        return positive
    if all(_to_number(name) is not None for name in classes):
        return classes[1]
    if {name.lower() for name in classes} != {"m", "f"}:
        first, second = map(_rate_as_event, classes)
        if first != second:
            return classes[second > first]
    return find_column(columns[0], classes) if len(columns) == 1 else None


def explain_unknown_positive(
    target: object, classes: Sequence[str], has_others: bool = False
) -> UserError:
    each = f" If several targets need it, name one for each: 'positive={{{target}:CLASS,...}}'."
    return UserError(
        f"{target} has the classes {classes[0]} and {classes[1]}, and the result depends on which "
        f"is the event to predict. Set positive to that one.{each if has_others else ''}"
    )


def spell_labels(
    typed: Sequence[str], given: Mapping[str, str], shown: pl.Series | None
) -> tuple[str, ...]:
    """Return what a submission of labels says for each class.

    That is the user's spelling, or else the one `shown` in the sample file, or else the training
    file's. A sample that shows other labels altogether is refused.
    """
    if given:
        spellings = {find_class(name, typed): text for name, text in given.items()}
        if set(spellings) != set(typed):
            raise UserError(f"submission.labels must name each class once: {format_names(typed)}.")
        return tuple(spellings[name] for name in typed)
    values = [] if shown is None else shown.drop_nulls().unique(maintain_order=True).to_list()
    matches = {find_class(text, typed): text for text in values}
    if values and list(matches) == [None] and _are_labels(values, typed):
        raise UserError(
            f"The sample file has {format_names(values[:5])} where the training file has "
            f"{format_names(typed)}. Say what to submit for each class, which the competition's "
            f"page tells: {_suggest_labels(typed, values)}."
        )
    if set(typed) <= set(matches):
        return tuple(matches[name] for name in typed)
    # The sample shows only some classes, so the others are given the style of those.
    styles = (str, str.upper, str.lower, str.title, strip_zeros)
    known = {name: text for name, text in matches.items() if name}
    style = next((s for s in styles if all(s(name) == text for name, text in known.items())), str)
    return tuple(map(style, typed))


def _suggest_labels(typed: Sequence[str], shown: Sequence[str]) -> str:
    """Give both ways for two classes, since a lone example would be pasted even if backwards."""
    names = sorted(typed)[:3]
    codes = sorted(shown) if len(shown) == len(typed) else list(map(str, range(len(typed))))
    orders = [codes, codes[::-1]] if len(typed) == 2 else [codes]
    examples = (",".join(map("{}:{}".format, names, order)) for order in orders)
    keys = " or ".join(f"'submission.labels={{{example}}}'" for example in examples)
    return f"either {keys}" if len(typed) == 2 else f"for example, {keys}"


def strip_zeros(label: str) -> str:
    """Write a whole number such as 1.0 as 1."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", label)


def check_sample_takes_numbers(shown: pl.Series, classes: Sequence[str], metric: str) -> None:
    words = [text for text in shown.drop_nulls().unique().sort() if _to_number(text) is None]
    if any(find_class(word, classes) for word in words):
        raise UserError(
            f"The sample file holds labels such as {words[0]}, but metric={metric} submits "
            "probabilities. Set a metric on labels, such as accuracy, or sample=false."
        )


def _are_labels(values: Sequence[str], classes: Sequence[str]) -> bool:
    """Tell labels of another kind from a placeholder, such as 0.5, or a 0 beside many classes."""
    numbers = [_to_number(text) for text in values]
    if any(number is not None and number % 1 for number in numbers):
        return False
    has_words = any(_to_number(name) is None for name in classes)
    return len(values) > 1 or (len(classes) == 2 and (has_words or numbers == [None]))


def _rate_as_event(name: str) -> int:
    """Return more than 0 for the words of an event, and less for those of its absence."""
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])|'", " ", name).lower()).strip()
    if words in TRUE_WORDS or words in FALSE_WORDS:
        return 2 if words in TRUE_WORDS else -2
    bare, negations = NEGATION.subn("", words.replace("didn t", "didnt"))
    rating = 2 if EVENTS.search(bare) else -2 if NON_EVENTS.search(bare) else 0
    return (-rating or -1) if negations else rating


def _strip_unit(text: str) -> str:
    return re.sub(r"^[$€£¥]|(?<=\d)\s*(%|[^\W\d]+)$", "", text.strip())


def _to_number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) else None
