"""The competition's own descriptions of its columns."""

import re
from dataclasses import dataclass
from pathlib import Path

from foldstack.data.column_lookup import require_column
from foldstack.data.files import DataFolder
from foldstack.data.tables.names import fold_name


@dataclass(frozen=True)
class Descriptions:
    """For each folded column name, its tables as the dictionary spells them, and their texts."""

    entries: dict[str, list[tuple[str, str]]]

    def of(self, column: str, file: str) -> str:
        """That of the column in this file, or else the one text that all its tables agree on."""
        found = self.entries.get(fold_name(column), [])
        own = [text for table, text in found if _stem(file) in map(_stem, _expanded(table))]
        texts = {text for _, text in found}
        return own[0] if own else texts.pop() if len(texts) == 1 else ""


def read_descriptions(folder: DataFolder) -> Descriptions:
    """None if the file is absent: it is often not downloaded, and nothing depends on it."""
    given = folder.competition.dictionary
    if given is None or not (folder.has(given.file) or Path(given.file).expanduser().is_file()):
        return Descriptions({})
    raw = folder.named(given.file, "competition.dictionary.file")
    names = {
        key: require_column(name, f"competition.dictionary.{key}", raw.header, raw.name)
        for key, name in given.model_dump(exclude={"file"}, exclude_none=True).items()
    }
    entries: dict[str, list[tuple[str, str]]] = {}
    for row in raw.texts().select(names.values()).iter_rows(named=True):
        own = {key: (row[name] or "").strip() for key, name in names.items()}
        entry = (own.get("table", ""), own["description"])
        entries.setdefault(fold_name(own["column"]), []).append(entry)
    return Descriptions(entries)


def _expanded(table: str) -> list[str]:
    """application_{train|test}.csv stands for two files."""
    found = re.fullmatch(r"(.*)\{(.*)\}(.*)", table)
    return [f"{found[1]}{word}{found[3]}" for word in found[2].split("|")] if found else [table]


def _stem(file: str) -> str:
    return Path(file).name.casefold().partition(".")[0]
