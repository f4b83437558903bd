"""A finding, and its remedy as overrides that can be pasted into a shell."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from foldstack.config.competition import Competition
from foldstack.config.overrides import escape_interpolations, quote
from foldstack.data.patterns import escape_pattern
from foldstack.system.installation import quote_command

SENTINELS = "foldstack.blocks.cleaning.sentinels"
OUTLIERS = "foldstack.fold_steps.cleaning.Outliers"
MAX_NAMED = 3
# Hydra's grammar has no way to quote a key.
PLAIN_KEY = re.compile(r"(?!(?i:null|true|false|inf|nan)$)[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Remedy:
    """What a remedy `does`, and either its `overrides` or the `yaml` of an experiment file."""

    does: str
    overrides: str = ""
    yaml: str = ""


@dataclass(frozen=True)
class Finding:
    """A finding as scores.json holds it, with its priority from 0 to 100 as `weight`."""

    kind: str
    weight: float
    headline: str
    grounds: str = ""
    columns: Sequence[str] = ()
    remedy: Remedy | None = None


def pluralise(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggest_overrides(does: str, keys: Mapping[str, str]) -> Remedy:
    return Remedy(does, quote_command(f"{key}={value}" for key, value in keys.items()))


def suggest_names(does: str, key: str, names: Sequence[str], competition: Competition) -> Remedy:
    """Add names to `exclude` or `allow`, repeating its present ones as an override replaces it."""
    every = list(dict.fromkeys([*getattr(competition, key), *map(escape_pattern, names)]))
    if any("'" in name and '"' in name for name in every):
        return _suggest_yaml(does, {key: every})
    mark = {name: "'" if '"' in name else '"' for name in every}
    items = (n if re.fullmatch(r"(?!null$)[\w*.]+", n) else f"{mark[n]}{n}{mark[n]}" for n in every)
    return suggest_overrides(does, {key: ",".join(items)})


def suggest_sentinels(column: str, values: Sequence[float | str]) -> Remedy:
    """Suggest a block that replaces sentinels. Those for several columns merge into one."""
    does = "To replace it with a missing value and add an indicator column"
    exact = [v if isinstance(v, str) or v != round(v) else round(v) for v in values]
    block = {"_target_": SENTINELS, "values": {column: exact}}
    if not PLAIN_KEY.fullmatch(column):
        return _suggest_yaml(does, {"competition": {"blocks": {"sentinels": block}}})
    return suggest_overrides(does, {"competition.blocks.sentinels": _format_override(block)})


def suggest_clipping(columns: Sequence[str]) -> Remedy:
    step = {"_target_": OUTLIERS, "rule": "sigma", "columns": list(columns)}
    keys = {"competition.fold_steps.clip": _format_override(step)}
    return suggest_overrides("To clip these at three standard deviations", keys)


def _format_override(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{key}:{_format_override(item)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_format_override, value))}]"
    is_plain = not isinstance(value, str) or PLAIN_KEY.fullmatch(value.replace(".", "_"))
    return str(value) if is_plain else quote(value)


def _suggest_yaml(does: str, content: Mapping[str, Any]) -> Remedy:
    escaped = escape_interpolations(content)
    text = yaml.safe_dump(escaped, allow_unicode=True, default_flow_style=None)
    return Remedy(f"{does}, save this as remedy.yaml and add experiment=remedy.yaml", yaml=text)
