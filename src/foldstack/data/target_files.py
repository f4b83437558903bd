"""The main files as one of several targets sees them, so that it loads as a lone target does."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import polars as pl

from foldstack.data.files import DataFolder, RawFile
from foldstack.data.tables.sources import Source
from foldstack.data.unlabelled import LabelledRows


@dataclass(frozen=True)
class TargetFolder(DataFolder):
    """A folder whose sample asks for one target. `fold_table` numbers the labelled rows alone."""

    whole: DataFolder = field(kw_only=True)
    is_labelled: np.ndarray = field(kw_only=True)
    sample: RawFile | None = field(kw_only=True)
    fold_table: pl.DataFrame = field(kw_only=True)
    refit: bool = field(kw_only=True)

    def find_main_file(self, role: str) -> RawFile | None:
        raw = self.sample if role == "sample" else self.whole.find_main_file(role)
        if raw is None or role != "train" or self.is_labelled.all():
            return raw
        return LabelledRows(**list_fields(raw), is_labelled=self.is_labelled)

    def list_free_sources(self) -> list[Source]:
        """List nothing, since the folder was searched for all the targets together."""
        return []


def drop_columns(sample: RawFile, names: Collection[str]) -> RawFile:
    kept = [name for name in sample.header if name not in names]
    return replace(sample, content=sample.read_as_text().select(kept))


def list_fields(value: Any) -> dict[str, Any]:
    """Return a dataclass's fields as they are, to make an instance of a subclass from them."""
    return {each.name: getattr(value, each.name) for each in fields(value) if each.init}
