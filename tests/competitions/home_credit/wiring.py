"""Reads and calls what home_credit.yaml declares, so that these tests need no pipeline."""

from pathlib import Path
from pkgutil import resolve_name

import polars as pl
import yaml

ID = "SK_ID_CURR"
CONFIG = yaml.safe_load(
    (Path(__file__).parents[3] / "conf/competition/home_credit.yaml").read_text()
)
DTYPES = {"integer": pl.Int64, "number": pl.Float64, "text": pl.String}
SCHEMAS = {
    name: {column: DTYPES[kind] for column, kind in types.items()}
    for name, types in (
        {"rows": {ID: "integer"} | CONFIG["types"]}
        | {name: table["types"] for name, table in CONFIG["tables"].items()}
    ).items()
}


def table(name, **columns):
    """A table of the declared form. Columns left out are null, and a single value is repeated."""
    given = pl.DataFrame(columns, strict=False)
    assert set(columns) <= set(SCHEMAS[name])
    absent = {column: None for column in SCHEMAS[name] if column not in columns}
    if not columns:
        return pl.DataFrame(schema=SCHEMAS[name])
    return given.with_columns(**absent).select(list(SCHEMAS[name])).cast(SCHEMAS[name])


def read(folder):
    """The training applicants' labels, and every table."""
    files = {"rows": CONFIG["train"]} | {name: t["file"] for name, t in CONFIG["tables"].items()}
    tables = {
        name: pl.read_csv(folder / file, schema_overrides=SCHEMAS[name])
        for name, file in files.items()
    }
    labels = tables["rows"]["TARGET"]
    tables["rows"] = tables["rows"].select(list(SCHEMAS["rows"]))
    return labels, tables


def of_applicants(tables, ids):
    cut = {name: rows.filter(pl.col(ID).is_in(ids)) for name, rows in tables.items() if ID in rows}
    balance = tables["bureau_balance"].join(cut["bureau"], on="SK_ID_BUREAU", how="semi")
    return cut | {"bureau_balance": balance}


def call(spec, tables, built=None):
    inputs = [tables[name] for name in spec.get("tables", ["rows"])]
    return resolve_name(spec["_target_"])(
        *inputs, *(built[name] for name in spec.get("blocks", []))
    )


def block(name, tables, built=None):
    """A block's features, aligned with the applicants, with numbers as float32."""
    spec = CONFIG["blocks"][name]
    features = call(spec, tables, built)
    if "key" in spec:
        applicants = tables["rows"].select(ID)
        features = applicants.join(
            features, on=ID, how="left", validate="1:1", maintain_order="left"
        ).drop(ID)
    return features.cast({pl.selectors.numeric(): pl.Float32})


def blocks(tables):
    built = {}
    for name in CONFIG["blocks"]:
        built[name] = block(name, tables, built)
    return built


def details(tables):
    return {name: call(spec, tables) for name, spec in CONFIG["details"].items()}
