"""Finding and reading the files that a saved run is asked to predict."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from foldstack.config.competition import ROWS, Competition, TableSpec
from foldstack.core.table import Table
from foldstack.data.column_lookup import find_column
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.submission_format import SubmissionFormat
from foldstack.data.tables.names import strip_companion
from foldstack.data.tables.sources import Source, find_sources
from foldstack.data.test_set import TestSet, read_test_set
from foldstack.errors import UserError, format_names
from foldstack.features.joins import check_joins, count_joins, print_joins
from foldstack.features.plan import FeaturePlan
from foldstack.features.side_tables import note_reading
from foldstack.features.table_files import read_tables
from foldstack.runs.row_source import RowSource

# These keys describe the new files, so the command's values replace the run's.
FILE_KEYS = {"encoding", "encodings", "read", "data_dir", "allow_unjoined"}


@dataclass(frozen=True)
class NewRows:
    """The rows to predict: their file, and all the tables that one feature plan needs."""

    file: RawFile
    test: TestSet
    tables: dict[str, Table]


def read_new_rows(
    plan: FeaturePlan,
    run_name: str,
    layout: SubmissionFormat | None,
    given: Competition,
    source: RowSource,
) -> NewRows:
    """Read the file or folder that `given.test` names, and check that it has what the run used.

    With no `layout` of a submission to fill, ids may be absent or repeated.
    """
    trained, schema = plan.competition, plan.schemas[ROWS]
    changes = {key: getattr(given, key) for key in FILE_KEYS & given.model_fields_set}
    competition = trained.model_copy(update=changes | {"test": given.test or trained.test or None})
    usual = DataFolder(competition, source.frames, source.workspace.features)
    file, folders = _find_files(usual, trained)
    file, folders = _derive_rows_from_child(file, folders, plan)
    with plan.use_code() if trained.logs else nullcontext():
        file = source.convert_new_file(file, usual, folders[0] if len(folders) > 1 else None)
    unused = competition.unused(plan.hidden_columns[ROWS])
    test = read_test_set(file, competition, schema, layout, unused)
    tables = {ROWS: test.table, **read_tables(folders, plan.schemas)}
    for name, table in tables.items():
        optional = unused if name == ROWS else plan.hidden_columns[name]
        if absent := [c for c in plan.schemas[name] if c not in optional and c not in table.schema]:
            where = file.name if name == ROWS else competition.tables[name].files[-1]
            raise UserError(
                f"{where} lacks {format_names(absent)}, which {run_name} was trained on. Add them."
            )
    note_reading(file.name, test.table, source.terminal)
    for name, spec in competition.tables.items():
        note_reading(spec.files[-1], tables[name], source.terminal)
    rows = NewRows(file, test, tables)
    _report_joins(plan, rows, competition.allow_unjoined, source)
    return rows


def _find_files(usual: DataFolder, trained: Competition) -> tuple[RawFile, list[DataFolder]]:
    """Find the file to predict, and the folders to search for the other tables, in order."""
    competition = usual.competition
    path = Path(str(competition.test)).expanduser()
    if "test" not in usual.frames and (path.is_dir() or _is_zip_of_several(path)):
        new = competition.model_copy(update={"data_dir": str(path), "test": None})
        inside = replace(usual, competition=new)
        return _find_test_file(inside, trained), [inside, _default_to_folder(usual, path)]
    raw = usual.find_main_file("test")
    if raw is None:
        raise UserError("There is no file to predict. Set test to it.")
    if isinstance(raw.content, Source):
        tables = {
            n: _prefer_beside(table, raw.content.path) for n, table in competition.tables.items()
        }
        usual = replace(usual, competition=competition.model_copy(update={"tables": tables}))
        usual = _default_to_folder(usual, raw.content.path.parent)
    return raw, [usual]


def _default_to_folder(usual: DataFolder, path: Path) -> DataFolder:
    """Give an export, which has no folder, the new rows' folder for a pooled table's other file."""
    competition = usual.competition
    if competition.data_dir or not any(table.pooled for table in competition.tables.values()):
        return usual
    return replace(usual, competition=competition.model_copy(update={"data_dir": str(path)}))


def _derive_rows_from_child(
    file: RawFile, folders: list[DataFolder], plan: FeaturePlan
) -> tuple[RawFile, list[DataFolder]]:
    """Predict each id of a child's file, if the run's rows were only ids and it is given one."""
    trained, usual = plan.competition, folders[-1]
    if not trained.sample or trained.test != trained.sample or not isinstance(file.content, Source):
        return file, folders
    for name, spec in usual.competition.children(ROWS).items():
        if spec.test_file and all(
            find_column(column, file.header)
            for column in plan.schemas[name]
            if strip_companion(column) == column
        ):
            child = spec.model_copy(update={"test_file": file.name})
            tables = usual.competition.tables | {name: child}
            usual = replace(
                usual, competition=usual.competition.model_copy(update={"tables": tables})
            )
            keys = [find_column(column, file.header) for column in spec.key_columns]
            ids = replace(file, strict=None).read_as_text().select(keys).unique(maintain_order=True)
            ids.columns = list(spec.parent_columns)
            return replace(file, content=ids), [*folders[:-1], usual]
    return file, folders


def _prefer_beside(table: TableSpec, test: Path) -> TableSpec:
    """Prefer a table that lies beside the test file, since new rows come with new children."""
    file = test.with_name(Path(table.files[-1]).name)
    update = {"test_file" if table.test_file else "file": str(file.resolve())}
    return table.model_copy(update=update) if file.is_file() else table


def _is_zip_of_several(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file() and len(find_sources(path)) > 1


def _find_test_file(folder: DataFolder, trained: Competition) -> RawFile:
    """Find the file named as the run's test file was, or as one is, or with no other role."""
    if isinstance(trained.test, str) and folder.has(trained.test):
        return folder.find_file(Path(trained.test).name, "test")
    if raw := folder.find_main_file("test"):
        return raw
    taken = [trained.train, trained.train_labels, trained.sample]
    taken += [file for table in trained.tables.values() for file in table.files]
    names = [source.name for source in folder.sources if source.name not in taken]
    if len(names) != 1:
        raise UserError(
            f"{folder.competition.data_dir} has no one file to predict "
            f"(found: {format_names(names) or 'none'}). Set test to the file itself."
        )
    return folder.find_file(names[0], "test")


def _report_joins(plan: FeaturePlan, rows: NewRows, is_allowed: bool, source: RowSource) -> None:
    """Print the new rows' joins, and refuse far fewer than in training unless that is allowed."""
    tables = plan.link(rows.tables)
    counts = count_joins(tables, source.workspace.features)
    print_joins(tables, {"new": counts}, source.terminal)
    if not is_allowed:
        check_joins(tables, plan.joins, counts, rows.file.name)
    for name, count in counts.items():
        table = plan.competition.tables[name]
        if table.parent == ROWS and not count["joined"] and not count["dated"]:
            file = table.files[-1]
            source.terminal.note(
                f"No row of {file} belongs to these rows. If they came with a {file} "
                "of their own, put it beside their file."
            )
