"""The descriptions of columns in the competition's data dictionary."""

import re
from pathlib import Path
from typing import NamedTuple

from foldstack.data.column_lookup import require_column
from foldstack.data.files import DataFolder
from foldstack.data.tables.names import normalise_name


class Descriptions(NamedTuple):
    """The pairs of a table and a description for each case-folded column name."""

    entries: dict[str, list[tuple[str, str]]]

    def look_up(self, column: str, file: str) -> str:
        """Return the column's description in this file, or else one that all tables agree on."""
        pairs = self.entries.get(normalise_name(column), [])
        exact = [text for table, text in pairs if _get_stem(file) in map(_get_stem, _expand(table))]
        texts = {text for _, text in pairs}
        return exact[0] if exact else texts.pop() if len(texts) == 1 else ""


def read_descriptions(folder: DataFolder) -> Descriptions:
    """Read the data dictionary. It may be absent, since it is often not downloaded."""
    given = folder.competition.dictionary
    if given is None or not (folder.has(given.file) or Path(given.file).expanduser().is_file()):
        return Descriptions({})
    raw = folder.find_file(given.file, "competition.dictionary.file")
    names = {
        key: require_column(name, f"competition.dictionary.{key}", raw.header, raw.name)
        for key, name in given.model_dump(exclude={"file"}, exclude_none=True).items()
    }
    entries: dict[str, list[tuple[str, str]]] = {}
    for row in raw.read_as_text().select(names.values()).iter_rows(named=True):
        cells = {key: (row[name] or "").strip() for key, name in names.items()}
        entry = (cells.get("table", ""), cells["description"])
        entries.setdefault(normalise_name(cells["column"]), []).append(entry)
    return Descriptions(entries)


def _expand(table: str) -> list[str]:
    """Expand a name such as application_{train|test}.csv into the files that it stands for."""
    match = re.fullmatch(r"(.*)\{(.*)\}(.*)", table)
    return [f"{match[1]}{word}{match[3]}" for word in match[2].split("|")] if match else [table]


def _get_stem(file: str) -> str:
    return Path(file).name.casefold().partition(".")[0]
