"""Telling the main files from the others in a folder, by their names and their headers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from foldstack.core.names import split_words
from foldstack.data.column_lookup import find_column
from foldstack.data.tables.names import UNNAMED, normalise_name
from foldstack.data.tables.sources import Source

# The first pattern that matches a file's name gives its role: train_sample.csv is a training file.
ROLE_WORDS = [
    ("sample", r"submi[st]|提交"),
    ("train", r"(?<![a-z])train|训练"),
    ("test", r"(?<![a-z])test|测试"),
    ("sample", r"sample"),
]
TRAIN_OR_TEST = re.compile(r"(?<![a-z])(train|test)(ing)?|训练集?|测试集?")
LABELS = re.compile(r"labels?(?![a-z])|targets?(?![a-z])|(?<![a-z])y(?![a-z])|标签")
PREDICTIONS = re.compile(
    r"(?<![a-z])(oof|pred|prediction|proba|y_?hat|k_?fold)s?(?![a-z])|预测结果"
)
ROUND = re.compile(r"(?:test|测试集?)[ _-]?(?P<round>[ab])(?![a-z])")
TARGET_NAMES = ("target", "label", "class", "y", "标签")
# More files than this are the parts of one table, or one file for each row.
MAX_FILES = 40


def get_stem(name: str) -> str:
    return re.sub(r"(\.[a-z]{2,7})?(\.gz|\.zip)?$", "", Path(name).name.casefold(), count=1)


def guess_role(name: str) -> str | None:
    words = split_words(name)
    return next((role for role, pattern in ROLE_WORDS if re.search(pattern, words)), None)


def name_pair(source: Source) -> str:
    """Return the name that a table's training and test files share, in whatever folders."""
    return re.sub(r"[\W_]+", "_", TRAIN_OR_TEST.sub("", get_stem(split_words(source.name)))).strip(
        "_"
    )


def keep_last_round(sources: list[Source]) -> list[Source]:
    """Keep test B in place of test A, in a competition of two rounds such as Tianchi's."""
    matches = [ROUND.search(get_stem(source.name)) for source in sources]
    rounds = [match and match["round"] for match in matches]
    if set(rounds) != {"a", "b"}:
        return sources
    return [source for source, letter in zip(sources, rounds, strict=True) if letter == "b"]


@dataclass(frozen=True)
class FileChooser:
    """A folder's files, and the `targets` that the user named. Headers are read only at need."""

    sources: Sequence[Source]
    targets: Sequence[str]
    read_header: Callable[[Source], list[str]]
    read_sample_header: Callable[[], list[str]]

    def choose_train(self, matches: Sequence[Source]) -> list[Source]:
        """Return the one file of these that holds the main table, or none if that is unclear."""
        if len(matches) > MAX_FILES:
            return []
        # Labels may have a file of their own, which is joined to the main table.
        tables = [source for source in matches if not _is_named_labels(source)]
        tables = [source for source in tables if self._find_test(source)] or tables
        tests: list[Callable[[Source], object]] = [
            lambda source: self._has_any(source, self.targets),
            lambda source: self._has_any(source, self._list_asked(source)),
            self._list_train_only,
            lambda source: self._has_any(source, TARGET_NAMES[:2]),
            lambda source: len(tables) == 1 and any(map(_is_named_labels, matches)),
            lambda source: self._is_hub(source, tables),
        ]
        for test in tests:
            if found := [source for source in tables if test(source)]:
                return found if len(found) == 1 else []
        return []

    def find_labels(self, train: Source) -> Source | None:
        """Return the file that has the labels, if the training file has none."""
        named = [s for s in self.sources if s != train and _is_named_labels(s)]
        named = [source for source in named if not PREDICTIONS.search(name_pair(source))]
        if not named or len(named) > MAX_FILES:
            return None
        # A test file may have the target too, as an empty column.
        wanted = self.targets or self._list_asked(train) or self.read_sample_header()[1:][-1:]
        if self._has_any(train, wanted or TARGET_NAMES):
            return None
        is_bare = self._find_test(train) is not None and not self._list_train_only(train)
        if not self.targets and not is_bare:
            # The training file may have the target under a name of its own.
            named = [source for source in named if guess_role(source.name) == "train"]
        found = [source for source in named if self._has_any(source, wanted)]
        if not found and not self.targets and not self._list_train_only(train):
            found = [source for source in named if self._may_label(source, train)]
        # A file of answers has the target too, but is not named for the training rows.
        found = [source for source in found if guess_role(source.name) == "train"] or found
        return found[0] if len(found) == 1 else None

    def _may_label(self, source: Source, train: Source) -> bool:
        """Return whether the file may be about the training rows, as a list of codes is not."""
        header, name = self.read_header(source), name_pair(source)
        return len(header) == 1 or bool(LABELS.fullmatch(name)) or self._has_any(train, header)

    def _find_test(self, train: Source) -> Source | None:
        tests = (source for source in self.sources if guess_role(source.name) == "test")
        return next((source for source in tests if name_pair(source) == name_pair(train)), None)

    def _list_asked(self, train: Source) -> list[str]:
        """List the sample file's columns that are to be predicted."""
        test, header = self._find_test(train), self.read_sample_header()[1:]
        return [name for name in header if not (test and self._has_any(test, [name]))]

    def _list_train_only(self, train: Source) -> list[str]:
        if (test := self._find_test(train)) is None:
            return []
        known = [name.replace("-", "_") for name in self.read_header(test)]
        names = (name for name in self.read_header(train) if name != UNNAMED)
        return [name for name in names if not find_column(name.replace("-", "_"), known)]

    def _is_hub(self, source: Source, tables: Sequence[Source]) -> bool:
        """Return whether each of several other files starts with a column of this one."""
        keys = [self.read_header(other)[:1] for other in tables if other != source]
        are_distinct = len({normalise_name(name) for key in keys for name in key}) > 1
        return are_distinct and all(self._has_any(source, key) for key in keys)

    def _has_any(self, source: Source, names: Sequence[str]) -> bool:
        return any(find_column(name, self.read_header(source)) for name in names)


def _is_named_labels(source: Source) -> bool:
    is_for_training = guess_role(source.name) in ("train", None)
    return is_for_training and bool(LABELS.search(get_stem(split_words(source.name))))
