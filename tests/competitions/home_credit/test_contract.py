"""What the pipeline relies on in every block, and in the frames for the row models."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from competitions.home_credit.wiring import (
    CONFIG,
    ID,
    SCHEMAS,
    blocks,
    call,
    details,
    of_applicants,
    read,
    table,
)
from foldstack.blocks import aggregates

REPLACED = {"DAYS_EMPLOYED", "DAYS_LAST_PHONE_CHANGE", "CODE_GENDER"}


@pytest.fixture(scope="module")
def all_tables(stand_in_folder):
    return read(stand_in_folder)[1]


@pytest.fixture(scope="module")
def tables(all_tables):
    return of_applicants(all_tables, all_tables["rows"][ID].head(400).to_list())


@pytest.fixture(scope="module")
def batch(tables):
    return blocks(tables)


def schemas(frames):
    return {name: frame.schema for name, frame in frames.items()}


def test_feature_names_are_unique_and_shadow_only_the_cleaned_columns(batch, stand_in_folder):
    raw = pl.read_csv(stand_in_folder / CONFIG["train"], n_rows=0).columns
    names = [name for frame in batch.values() for name in frame.columns if name not in REPLACED]
    assert len({name.lower() for name in names + raw}) == len(names + raw)


def test_every_feature_varies_between_applicants(all_tables):
    features = blocks(all_tables).values()
    assert [column.name for frame in features for column in frame if column.n_unique() < 2] == []


def test_fold_steps_name_columns_and_details_that_exist(batch):
    known = {*SCHEMAS["rows"], *(name for frame in batch.values() for name in frame.columns)}
    for step in CONFIG["fold_steps"].values():
        for entry in step.get("columns", []) + step.get("groups", []):
            assert set([entry] if isinstance(entry, str) else entry) <= known
    used = [step["details"] for step in CONFIG["fold_steps"].values() if "details" in step]
    assert used == list(CONFIG["details"])


def test_details_hold_no_id_but_the_applicants(tables):
    for frame in details(tables).values():
        assert [name for name in frame.columns if name.startswith("SK_ID")] == [ID]


def test_header_only_tables_give_the_same_columns_all_null(tables, batch):
    empty = {name: table(name) for name in SCHEMAS}
    built = blocks(empty | {"rows": tables["rows"]})
    assert schemas(built) == schemas(blocks(empty)) == schemas(batch)
    assert schemas(details(empty)) == schemas(details(tables))
    for name, spec in CONFIG["blocks"].items():
        if "key" in spec:
            assert built[name].count().sum_horizontal().item() == 0


@pytest.mark.parametrize("name", SCHEMAS)
@pytest.mark.slow
def test_any_column_may_be_wholly_null(tables, name):
    few = of_applicants(tables, tables["cards"][ID].head(3).to_list())
    specs = [*CONFIG["blocks"].values(), *CONFIG["details"].values()]
    readers = [s for s in specs if name in s.get("tables", ["rows"]) and "blocks" not in s]
    expected = [call(spec, few).schema for spec in readers]
    for column in set(SCHEMAS[name]) - {ID, "SK_ID_BUREAU"}:
        blanked = few[name].with_columns(pl.lit(None, SCHEMAS[name][column]).alias(column))
        assert [call(spec, few | {name: blanked}).schema for spec in readers] == expected


def test_one_applicant_alone_gets_the_values_of_the_batch(tables, batch):
    ids = tables["rows"][ID].to_list()
    for applicant in {tables[name][ID].mode().min() for name in ("bureau", "pos", "cards")}:
        for name, alone in blocks(of_applicants(tables, [applicant])).items():
            assert_frame_equal(alone, batch[name].slice(ids.index(applicant), 1), check_exact=True)


def test_neither_the_order_of_child_rows_nor_the_batch_size_changes_a_bit(
    tables, batch, monkeypatch
):
    shuffled = tables | {
        name: tables[name].sample(fraction=1, shuffle=True, seed=0) for name in CONFIG["tables"]
    }
    expected = batch | details(tables)
    monkeypatch.setattr(aggregates, "BATCH_ROWS", 4000)
    for name, actual in (blocks(shuffled) | details(shuffled)).items():
        assert_frame_equal(actual, expected[name], check_exact=True)
