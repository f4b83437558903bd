"""Values as people type them, put into Hydra's grammar."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Quote, QuotedString
from hydra.errors import HydraException

from foldstack.errors import UserError

# Hydra would read 007 or 1e5 as a number, and refuse Chinese or parentheses.
TEXT_KEYS = re.compile(
    r"(competition\.)?(data_dir|code_dir|train(_labels)?|test|sample|target|positive|weight|cutoff|name"
    r"|cv\.(group|time|column))|output_dir|cluster|run|against|message|demo\.dir|stack\.imports\.\w+\..*"
    r"|.*\.((test_)?file|key|parent_key|separator|date_format|decimal|sheet|filters\.\w+)"
    r"|scorecard\.(period|table|reason_(codes|texts)\.\w+)"
    r"|similar\.(car|start|end)|competition\.logs\.(searches|events|cars|renters)\.columns\.\w+"
)
LIST_KEYS = re.compile(
    r"(competition\.)?(id|targets|include|exclude|allow|also|series|cv\.time_parts)|stack\.runs|eda\.columns"
    r"|scorecard\.keep"
)
TABLE_KEYS = re.compile(r"competition\.tables\.\w+\.(parent_)?key")
# What follows these is a column's name, which may hold anything, and is spelt in hex for Hydra.
COLUMN_KEYS = re.compile(
    r"((?:competition\.)?monotone|competition\.types|model\.params\.(?:cuts|special|trend)"
    r"|scorecard\.(?:cuts|groups|special|trend|reason_codes|reason_texts))"
    r"\.(?![A-Za-z_][A-Za-z0-9_]*$)(.+)",
    re.DOTALL,
)
HEX_PREFIX = "__hex_"
DECLINABLE_KEYS = ("test", "sample", "train_labels", "series")
SWEEP_FUNCTION = re.compile(r"(interval|range|choice|tag|int|float)\(")
INNER_LIST = re.compile(r"""\[((?:"[^"]*"|'[^']*'|[^][])*)\]""")
LIST_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))\s*(?:,|$)""")


def build_override(key: str, value: str, sweeping: bool) -> str:
    """Return Hydra's override for a typed key and value.

    It is set with ++, so a library's parameter need not be in any YAML first. A misspelt key is
    caught, with a suggestion, when the settings are read.
    """
    if column := COLUMN_KEYS.fullmatch(key):
        key = f"{column[1]}.{HEX_PREFIX}{column[2].encode().hex()}"
    if not key.isascii() or " " in key or not key:
        raise UserError(f"Hydra cannot take the key {key} as an override. Set it in a YAML.")
    values = value.split(",") if sweeping and key != "message" else [value]
    if value == "null" or (
        value == "false" and key.removeprefix("competition.") in DECLINABLE_KEYS
    ):
        return f"++{key}={value}"
    is_nested = key == "eda.pairs" or (key.startswith("scorecard.groups.") and value[:2] == "[[")
    if is_nested and not sweeping and not INNER_LIST.sub("", value).strip("[], "):
        return f"++{key}=[{','.join(map(_quote_list, INNER_LIST.findall(value)))}]"
    # Without a comma, the brackets may be part of one target's name.
    is_list = key.removeprefix("competition.") == "target" and re.fullmatch(r"\[.*,.*\]", value)
    if is_list or LIST_KEYS.fullmatch(key) or (TABLE_KEYS.fullmatch(key) and value.startswith("[")):
        if value.startswith("[") and value.endswith("]"):
            values = re.split(r"\],\s*\[", value[1:-1]) if sweeping else [value[1:-1]]
        return f"++{key}={','.join(map(_quote_list, values))}"
    if not value:
        raise UserError(f"{key}= has no value. Give one, or leave the key out.")
    if key.endswith(("dir", "train", "test", "sample")):
        expand_user_path(value)
    if SWEEP_FUNCTION.match(value) and not TEXT_KEYS.fullmatch(key) and not can_parse(value):
        raise UserError(
            f"{key}={value} cannot be read. Check its numbers and brackets, as in "
            "tag(log,interval(0.1,10)) or range(2,9)."
        )
    is_quoted = value[0] in "'\"" and can_parse(value)
    if key.removeprefix("competition.") == "positive" and value[0] == "{" and can_parse(value):
        return f"++{key}={value}"
    if not is_quoted and (TEXT_KEYS.fullmatch(key) or not can_parse(value)):
        value = ",".join(map(quote, values))
    return f"++{key}={value}"


def restore_column_keys(config: Any) -> Any:
    """Spell the columns' names in keys as the user typed them."""
    if not isinstance(config, dict):
        return config

    def restore(key: object) -> object:
        is_hex = isinstance(key, str) and key.startswith(HEX_PREFIX)
        return bytes.fromhex(str(key).removeprefix(HEX_PREFIX)).decode() if is_hex else key

    return {restore(key): restore_column_keys(value) for key, value in config.items()}


def to_search_space(typed: str) -> str:
    """Turn an override that gives a parameter several values into a sweep's search space."""
    key, _, value = typed.partition("=")
    match = re.fullmatch(r"\+*(?:model\.params|sweep\.space)\.(\w+)", key)
    if not match or not can_parse(value):
        return typed
    override = OverridesParser.create().parse_override(f"key={value}")
    if not override.is_sweep_override():
        return typed
    sweep, space = override.value(), f"sweep.space.{match[1]}"
    if isinstance(sweep, IntervalSweep):
        return f"{space}={{low:{sweep.start},high:{sweep.end},log:{'log' in sweep.tags}}}"
    return f"{space}=[{','.join(override.sweep_string_iterator())}]"


def get_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


def expand_user_path(text: str | Path) -> Path:
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise UserError(f"{text} is in no user's home folder. Did you mean ~/?") from None


def can_parse(value: str) -> bool:
    try:
        OverridesParser.create().parse_override(f"key={value}")
    except HydraException:
        return False
    return True


def quote(text: str) -> str:
    return str(QuotedString(escape_interpolation(text), Quote.single).with_quotes())


def escape_interpolation(text: str) -> str:
    """Escape ${, which OmegaConf would take for an interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def escape_interpolations(value: object) -> Any:
    """Escape ${ in every text and path of nested containers."""
    if isinstance(value, Mapping):
        return {key: escape_interpolations(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [escape_interpolations(item) for item in value]
    return escape_interpolation(str(value)) if isinstance(value, str | Path) else value


def _quote_list(names: str) -> str:
    items = ["".join(groups).strip() for groups in LIST_ITEM.findall(names)]
    return f"[{','.join(quote(name) for name in items if name)}]"
