"""Getting a config out of Hydra, from overrides as people type them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, cast

import yaml
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from foldstack.errors import UserError, listed, suggestion

# Installed, conf/ is inside the package; in a checkout it is at the top.
CONF = next(
    folder
    for folder in (Path(__file__).parent / "conf", Path(__file__).parents[2] / "conf")
    if folder.is_dir()
)
GROUPS = ("competition", "preset", "model", "cv", "experiment")
# Hydra would read 007 or 1e5 as a number, and refuse Chinese or parentheses.
TEXT_KEYS = re.compile(
    r"data_dir|output_dir|train|test|sample|target|positive|weight|run|against|message|demo\.dir"
    r"|cv\.(group|time|column)|stack\.imports\..*|.*\.(file|separator|date_format|decimal|sheet)"
)
LIST_KEYS = re.compile(r"id|include|exclude|allow|stack\.runs")


class UserConfigFirst(SearchPathPlugin):
    """Hydra puts --config-dir last, where a built-in file of one name would hide the user's."""

    folder: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folder:
            search_path.prepend("user", f"file://{self.folder}")


class Composer:
    """Turns typed overrides into Hydra's, and Hydra's config into plain containers."""

    def __init__(self, config_dir: str | Path | None = None) -> None:
        self.folder = Path(config_dir).resolve() if config_dir else None
        if self.folder and not self.folder.is_dir():
            raise UserError(f"The config folder {config_dir} does not exist. Check its path.")
        self.files: dict[str, Path] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        """Let Hydra see the user's folder, and word its errors as ours."""
        UserConfigFirst.folder = self.folder
        Plugins.instance().register(UserConfigFirst)
        try:
            yield
        except MissingConfigException as error:
            group, _, name = (error.missing_cfg_file or "").rpartition("/")
            hint = suggestion(name, error.options or self.choices(group))
            raise UserError(f"There is no {group or 'config'} {name}. {hint}") from None
        except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
            reason = " ".join(f"{error} {error.__cause__ or ''}".split())
            raise UserError(f"The configuration cannot be read: {reason}") from None
        finally:
            UserConfigFirst.folder = None

    def choices(self, group: str) -> list[str]:
        folders = [folder / group for folder in (self.folder, CONF) if folder]
        return sorted({file.stem for folder in folders for file in folder.glob("*.yaml")})

    def override(self, typed: str, sweeping: bool = False) -> str:
        """Values are set with ++, so a library's parameter need not be in any YAML first. A
        misspelt key is then caught, with a suggestion, when the settings are read.
        """
        key, equals, value = typed.partition("=")
        if key.startswith(("~", "hydra")):
            return typed
        if not equals:
            raise UserError(f"Write {typed} as key=value, such as competition=home_credit.")
        key = key.lstrip("+")
        values = value.split(",") if sweeping else [value]
        if key in GROUPS:
            return f"{key}={','.join(self._choice(key, one) for one in values)}"
        if not key.isascii() or " " in key:
            raise UserError(f"Hydra cannot take the key {key} as an override. Set it in a YAML.")
        if value in ("null", "false") or value[:1] in ("'", '"'):
            return f"++{key}={value}"
        if LIST_KEYS.fullmatch(key) and not (sweeping and "],[" in value):
            lists = [value[1:-1]] if value.startswith("[") else values
            return f"++{key}={','.join(_list(names) for names in lists)}"
        if TEXT_KEYS.fullmatch(key) or not _parses(value):
            return f"++{key}={','.join(map(_quoted, values))}"
        return f"++{key}={value}"

    def _choice(self, group: str, value: str) -> str:
        """A YAML file's path, or a name that Hydra cannot parse, goes in under a plain name."""
        value = value.strip("'\"")
        if value.endswith((".yaml", ".yml")):
            file = Path(value).expanduser()
        elif self.folder and not _parses(value):
            file = self.folder / group / f"{value}.yaml"
        else:
            return value if _parses(value) else _quoted(value)
        if not file.is_file():
            raise UserError(f"{group}={value}: there is no such file. Check its path.")
        name = f"file_{len(self.files)}"
        self.files[name] = file.resolve()
        try:
            node = OmegaConf.load(file)
        except UnicodeDecodeError:
            raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
        package = "_global_" if group == "experiment" else None
        ConfigStore.instance().store(name, node, group=group, package=package)
        return name

    def plain(self, config: DictConfig, choices: dict[str, str | None]) -> dict[str, Any]:
        """The config without Hydra's own part, the competition knowing its name and folder."""
        keys = [str(key) for key in config if key != "hydra"]
        own = OmegaConf.masked_copy(config, keys)
        plain = cast(dict[str, Any], OmegaConf.to_container(own, resolve=True))
        competition, choice = plain.get("competition"), choices.get("competition")
        if not isinstance(competition, dict) or not (choice or "name" in competition):
            raise UserError(
                f"Set competition= to one of {listed(self.choices('competition'))}, "
                "or to the path of your own YAML."
            )
        if file := self.files.get(choice or ""):
            if data_dir := competition.get("data_dir"):
                competition["data_dir"] = str(file.parent / Path(data_dir).expanduser())
            competition = {"name": file.stem, "code_dir": str(file.parent), **competition}
        elif self.folder:
            competition = {"code_dir": str(self.folder), **competition}
        return {**plain, "competition": {"name": choice, **competition}}


def _parses(value: str) -> bool:
    try:
        OverridesParser.create().parse_override(f"key={value}")
    except (OverrideParseException, HydraException):
        return False
    return True


def _quoted(text: str) -> str:
    return str(QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes())


def _list(names: str) -> str:
    items: Sequence[str] = [name.strip().strip("'\"") for name in names.split(",")]
    return f"[{','.join(_quoted(name) for name in items if name)}]"
