"""The columns that a card reads, as the user's files and the competition's blocks give them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import polars as pl

from foldstack.binning.options import Options
from foldstack.binning.sample import Feature, from_series
from foldstack.cache.store import Store
from foldstack.config.competition import RAW, ROWS, Competition
from foldstack.core.matrix import stored_columns
from foldstack.core.table import Table
from foldstack.data.column_lookup import find_column
from foldstack.data.tables.names import UNNAMED
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.reading import settle_frame
from foldstack.errors import UserError, listed, suggestion
from foldstack.features.blocks import Blocks
from foldstack.features.plan import FeaturePlan, gather_features
from foldstack.scorecard.monitoring import MOST_PERIODS, periods_of


@dataclass(frozen=True)
class Inputs:
    """`origins` maps each feature to its block, or to RAW."""

    plan: FeaturePlan
    origins: dict[str, str]

    @classmethod
    def usable(cls, plan: FeaturePlan, derived: bool, period: str | None) -> "Inputs":
        """Without dates, or the period and its parts: new applicants come in other periods."""
        schema = plan.schemas[ROWS]
        origins = {column.name: column.source for column in stored_columns(plan.layout)}
        if not derived:
            origins = {name: RAW for name in origins if name in schema}
        return cls(
            plan,
            {
                name: source
                for name, source in origins.items()
                if name != period and not (source == "dates" and name.startswith(f"{period}_"))
            },
        )

    @property
    def derived(self) -> dict[str, str]:
        """The features that are not the main file's own columns, and what makes each."""
        return {
            name: "a look-up table" if source == RAW else source
            for name, source in self.origins.items()
            if source != RAW or name not in self.plan.schemas[ROWS]
        }

    def ids(self, table: Table) -> list[str]:
        names = self.plan.competition.id or ()
        return [name for name in names if name in table.schema and name != UNNAMED]

    def only(self, names: Collection[str]) -> "Inputs":
        """If none is derived, new rows need these columns alone, and no other table."""
        few = replace(self, origins={name: self.origins[name] for name in names})
        if few.derived:
            return few
        schema = self.plan.schemas[ROWS]
        plan = replace(
            self.plan,
            competition=main_table_only(self.plan.competition),
            schemas={ROWS: schema},
            hidden_columns={ROWS: [name for name in schema if name not in names]},
            hidden_features={},
            emptied=[],
            details={},
        )
        return replace(few, plan=plan)

    def columns(self, tables: Mapping[str, Table], store: Store) -> list[pl.Series]:
        blocks = Blocks(self.plan.linked(tables), self.plan.hidden_features, store)
        found = {column.name: column for column in gather_features(blocks, self.origins)}
        if gone := [name for name in self.origins if name not in found]:
            raise UserError(
                f"The block {self.origins[gone[0]]} no longer gives {listed(gone)}, which the card "
                "uses. Restore its code, or build the card again."
            )
        return [found[name] for name in self.origins if not found[name].dtype.is_temporal()]

    def features(self, columns: list[pl.Series]) -> list[Feature]:
        schema = self.plan.schemas[ROWS]
        own = {name: schema[name] for name in schema if self.origins.get(name) == RAW}
        return [from_series(c, own.get(c.name, {}).get("boolean", ())) for c in columns]


def main_table_only(competition: Competition) -> Competition:
    others = ("tables", "blocks", "details", "fold_steps")
    return competition.model_copy(update={**{key: {} for key in others}, "cutoff": None})


def period_name(competition: Competition, train: Table, options: Options) -> str | None:
    """The column given, or else the first of the folds' time, the cut-off and the dates to suit."""
    schema, unit = train.schema, options.period_unit
    if options.period is None:
        dates = [name for name, entry in schema.items() if entry["type"] == "date"]
        names = [name for name in (competition.cv.time, competition.cutoff, *dates) if name]
        return next((n for n in names if periods_of(period_column(train, n), unit)), None)
    if (name := find_column(options.period, list(schema))) is None:
        raise UserError(
            f"scorecard.period names {options.period}, which is not a column of the training "
            f"file. {suggestion(options.period, schema)}"
        )
    if periods_of(period_column(train, name), unit) is None:
        raise UserError(
            f"scorecard.period={name} gives more than {MOST_PERIODS} periods. Choose another "
            "column, or a longer scorecard.period_unit."
        )
    return name


def period_column(table: Table, name: str) -> pl.Series:
    """A column that no model reads was left as text, and is typed here."""
    if name not in table.schema:
        return pl.Series(name, [], pl.String)
    column = table.select([name])
    if table.schema[name]["type"] == "id":
        column, _ = settle_frame(column, name, ReadOptions())
    return column.to_series()
