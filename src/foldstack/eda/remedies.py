"""A finding, and the overrides that apply its remedy, as they must be typed in a shell."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from foldstack.config.competition import Competition
from foldstack.config.overrides import as_literals, quote
from foldstack.system.installation import shell_line

SENTINELS = "foldstack.blocks.cleaning.sentinels"
OUTLIERS = "foldstack.fold_steps.cleaning.Outliers"
# Hydra's grammar has no way to quote a key.
PLAIN_KEY = re.compile(r"(?!(?i:null|true|false|inf|nan)$)[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Remedy:
    """`does` says what it does. It is either `overrides`, or `yaml` for an experiment file."""

    does: str
    overrides: str = ""
    yaml: str = ""


@dataclass(frozen=True)
class Finding:
    """`weight`, from 0 to 100, is how much it matters."""

    kind: str
    weight: float
    headline: str
    grounds: str = ""
    columns: Sequence[str] = ()
    remedy: Remedy | None = None


def setting(does: str, keys: Mapping[str, str]) -> Remedy:
    return Remedy(does, shell_line(f"{key}={value}" for key, value in keys.items()))


def naming(does: str, key: str, names: Sequence[str], competition: Competition) -> Remedy:
    """`key` is exclude or allow. What it names already is kept, since an override replaces it."""
    every = list(dict.fromkeys([*getattr(competition, key), *names]))
    if any("'" in name and '"' in name for name in every):
        return _as_yaml(does, {key: every})
    mark = {name: "'" if '"' in name else '"' for name in every}
    items = (n if re.fullmatch(r"(?!null$)[\w*.]+", n) else f"{mark[n]}{n}{mark[n]}" for n in every)
    return setting(does, {key: ",".join(items)})


def without_sentinels(column: str, values: Sequence[float | str]) -> Remedy:
    """Overrides for several columns merge into the one block."""
    does = "To make it missing, with a flag"
    exact = [v if isinstance(v, str) or v != round(v) else round(v) for v in values]
    block = {"_target_": SENTINELS, "values": {column: exact}}
    if not PLAIN_KEY.fullmatch(column):
        return _as_yaml(does, {"competition": {"blocks": {"sentinels": block}}})
    return setting(does, {"competition.blocks.sentinels": _written(block)})


def clipping(columns: Sequence[str]) -> Remedy:
    step = {"_target_": OUTLIERS, "rule": "sigma", "columns": list(columns)}
    return setting(
        "To clip these at three deviations", {"competition.fold_steps.clip": _written(step)}
    )


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    is_plain = not isinstance(value, str) or PLAIN_KEY.fullmatch(value.replace(".", "_"))
    return str(value) if is_plain else quote(value)


def _as_yaml(does: str, content: Mapping[str, Any]) -> Remedy:
    text = yaml.safe_dump(as_literals(content), allow_unicode=True, default_flow_style=None)
    return Remedy(f"{does}, save this as remedy.yaml and add experiment=remedy.yaml", yaml=text)
