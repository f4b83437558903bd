"""The columns that a card reads, as the user's files and the competition's blocks give them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import polars as pl

from foldstack.binning.sample import Feature, read_series
from foldstack.cache.store import Store
from foldstack.config.competition import RAW, ROWS, Competition
from foldstack.core.matrix import load_columns
from foldstack.core.table import Table
from foldstack.data.tables.names import UNNAMED
from foldstack.errors import UserError, format_names
from foldstack.features.blocks import Blocks
from foldstack.features.numbers import as_number
from foldstack.features.plan import FeaturePlan, gather_features


@dataclass(frozen=True)
class Inputs:
    """The columns of a card, where `origins` maps each one to its block, or to RAW.

    A card from before format 4 counted infinity as missing, and its bins hold only that way.
    """

    plan: FeaturePlan
    origins: dict[str, str]
    infinity_is_missing: bool = False

    @classmethod
    def from_plan(cls, plan: FeaturePlan, derived: bool, period: str | None) -> "Inputs":
        """List the candidates, less the period and its date parts: new rows come in new periods."""
        schema = plan.schemas[ROWS]
        origins = {column.name: column.source for column in load_columns(plan.layout)}
        if not derived:
            origins = {name: RAW for name in origins if name in schema}
        for name, source in list(origins.items()):
            # The SQL would find no column in the user's table for the words among its numbers.
            is_companion = "companion_of" in schema.get(name, {})
            if (
                is_companion
                or name == period
                or (source == "dates" and name.startswith(f"{period}_"))
            ):
                del origins[name]
        return cls(plan, origins)

    @property
    def derived(self) -> dict[str, str]:
        """The features that are not the main file's own columns, and what makes each."""
        return {
            name: "a look-up table" if source == RAW else source
            for name, source in self.origins.items()
            if source != RAW or name not in self.plan.schemas[ROWS]
        }

    def list_ids(self, table: Table) -> list[str]:
        names = self.plan.competition.id or ()
        return [name for name in names if name in table.schema and name != UNNAMED]

    def select(self, names: Collection[str]) -> "Inputs":
        """Keep these features. If none is derived, new rows need no other column or table."""
        selected = replace(self, origins={name: self.origins[name] for name in names})
        if selected.derived:
            return selected
        schema = self.plan.schemas[ROWS]
        plan = replace(
            self.plan,
            competition=keep_main_table(self.plan.competition),
            schemas={ROWS: schema},
            hidden_columns={ROWS: [name for name in schema if name not in names]},
            hidden_features={},
            emptied=[],
            details={},
        )
        return replace(selected, plan=plan)

    def build_columns(self, tables: Mapping[str, Table], store: Store) -> list[pl.Series]:
        blocks = Blocks(self.plan.link(tables), self.plan.hidden_features, store)
        built = {column.name: column for column in gather_features(blocks, self.origins)}
        if missing := [name for name in self.origins if name not in built]:
            raise UserError(
                f"The block {self.origins[missing[0]]} no longer gives {format_names(missing)}, "
                "which the card uses. Restore its code, or build the card again."
            )
        return [built[name] for name in self.origins if not built[name].dtype.is_temporal()]

    def to_features(self, columns: list[pl.Series]) -> list[Feature]:
        schema = self.plan.schemas[ROWS]
        raw = {name: schema[name] for name in schema if self.origins.get(name) == RAW}
        if self.infinity_is_missing:
            columns = [as_number(c) if c.dtype.is_float() else c for c in columns]
        return [read_series(c, raw.get(c.name, {}).get("boolean", ())) for c in columns]


def keep_main_table(competition: Competition) -> Competition:
    others = ("tables", "blocks", "details", "fold_steps")
    return competition.model_copy(update={**{key: {} for key in others}, "cutoff": None})
