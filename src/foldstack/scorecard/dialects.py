"""How each database is asked for a column's text, or for its number if it holds one."""

from dataclasses import dataclass

from foldstack.binning.options import Dialect
from foldstack.data.tables.levels import PADDING

# No database takes a NUL in text.
PADDING_CODES = [ord(character) for character in PADDING if character != "\0"]
CONCATENATED = " || ".join(f"CHR({code})" for code in PADDING_CODES)
PATTERN = "^[{0}]+|[{0}]+$".format("".join(map(chr, PADDING_CODES)))


@dataclass(frozen=True)
class Database:
    """Templates of SQL on the column {0}.

    `number` is NULL unless the column's type is numeric. A single-precision 0.7 is under 0.7, so
    it goes by way of its text, which is what the user sees. `text` takes the `padding` off, and
    compares letter for letter. `guard` makes a query fail in a database that would misread it.
    """

    name: str
    number: str
    text: str
    padding: str
    guard: str = ""


DATABASES: dict[Dialect, Database] = {
    "sqlite": Database(
        "SQLite",
        "CASE WHEN TYPEOF({0}) IN ('integer', 'real') THEN CAST({0} AS REAL) END",
        "TRIM(CAST({0} AS TEXT), k.padding)",
        f"CHAR({', '.join(map(str, PADDING_CODES))})",
        ", SQLITE_VERSION() AS written_for_sqlite",
    ),
    "duckdb": Database(
        "DuckDB",
        "CASE WHEN TYPEOF({0}) NOT LIKE 'VARCHAR%' AND TYPEOF({0}) NOT LIKE 'ENUM%' "
        "THEN TRY_CAST(CAST({0} AS TEXT) AS DOUBLE) END",
        "TRIM(DECODE(ENCODE(CAST({0} AS TEXT))), k.padding) COLLATE C",
        CONCATENATED,
    ),
    "postgres": Database(
        "PostgreSQL",
        "CASE WHEN PG_TYPEOF({0}) IN ('int2', 'int4', 'int8', 'float4', 'float8', 'numeric') "
        "THEN CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION) END",
        'BTRIM(CAST({0} AS TEXT), k.padding) COLLATE "C"',
        CONCATENATED,
    ),
    # A FLOAT's text has only six digits, so it is used only if it gives the same FLOAT back.
    "mysql": Database(
        "MySQL or MariaDB",
        "CASE WHEN CHARSET({0}) = 'binary' AND CAST({0} AS CHAR) REGEXP '^-?[0-9.]+(e-?[0-9]+)?$' "
        "THEN IF(ABS({0}) < 1e38 AND CAST(CAST({0} AS CHAR) AS FLOAT) = {0}, "
        "CAST(CAST({0} AS CHAR) AS DOUBLE), CAST({0} AS DOUBLE)) END",
        "CONVERT(REGEXP_REPLACE(CONVERT({0} USING utf8mb4) COLLATE utf8mb4_bin, k.padding, '') "
        "USING utf8mb4) COLLATE utf8mb4_bin",
        f"_utf8mb4 x'{PATTERN.encode().hex()}'",
    ),
}
