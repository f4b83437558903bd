"""Getting a config out of Hydra: ours, under the user's YAML files, under what they typed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, cast

import yaml
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from foldstack.config.overrides import (
    as_search_space,
    key_of,
    literal,
    parses,
    quote,
    user_path,
    value_override,
)
from foldstack.errors import UserError, listed, suggestion
from foldstack.system.installation import CONF

ROOT_CONFIG = "foldstack"
GROUPS = ("competition", "preset", "model", "cv", "sweep", "experiment")
YAML = (".yaml", ".yml")


class UserConfigFirst(SearchPathPlugin):
    """Hydra puts --config-dir last, where a built-in file of one name would hide the user's."""

    folder: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folder:
            search_path.prepend("user", f"file://{self.folder}")


class Composer:
    """Turns typed overrides into Hydra's, and Hydra's config into plain containers.

    A whole config, such as a run's config.yaml, is laid over ours before anything else is. It may
    be `config_name`, the config.yaml in `config_dir`, or a path among the overrides.
    """

    def __init__(self, config_dir: str | Path | None, config_name: str | None = None) -> None:
        self.folder = user_path(config_dir).resolve() if config_dir else None
        self.whole: Path | None = None
        self.files_stored = 0
        if self.folder and self.folder.is_file():
            self.folder, self.whole = None, self.folder
        elif self.folder and not self.folder.is_dir():
            raise UserError(f"The config folder {config_dir} does not exist. Check its path.")
        elif self.folder and (self.folder / "config.yaml").is_file():
            self.whole = self.folder / "config.yaml"
        if config_name and (self.folder or config_name != "config"):
            name = config_name if config_name.endswith(YAML) else f"{config_name}.yaml"
            self.whole = (self.folder or Path()) / name

    @contextmanager
    def active(self) -> Iterator[None]:
        """Let Hydra see the user's folder, and word its errors as ours."""
        before, UserConfigFirst.folder = UserConfigFirst.folder, self.folder
        Plugins.instance().register(UserConfigFirst)
        try:
            yield
        except MissingConfigException as error:
            raise UserError(
                f"There is no config {error.missing_cfg_file}. Give a name that --help lists, or "
                "the path of a YAML file."
            ) from None
        except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
            reason = " ".join(f"{error} {error.__cause__ or ''}".split())
            if reason.startswith("Ambiguous value"):
                reason = f"{reason.partition(' 1.')[0]}. To try each value in turn, add -m."
            raise UserError(f"The configuration cannot be read: {reason}") from None
        finally:
            UserConfigFirst.folder = before

    def choices(self, group: str) -> list[str]:
        folders = [folder / group for folder in (self.folder, CONF) if folder]
        return sorted({file.stem for folder in folders for file in folder.glob("*.yaml")})

    def overrides(self, typed: Sequence[str], sweeping: bool = False) -> list[str]:
        """Hydra's overrides for ROOT_CONFIG, which this also puts in Hydra's store."""
        words = [word for word in typed if not self._take_whole(word)]
        given = {key_of(word): word.partition("=")[2] for word in words}
        root = _load(CONF / "config.yaml")
        if self.whole:
            whole = _load(self.whole)
            if {"preset", "model"} & given.keys():
                whole.pop("models", None)
            if _names_competition(whole):
                own = whole.competition
                name = own.setdefault("name", "custom")
                if given.get("competition", name) != name:
                    raise UserError(f"{self.whole} is a run of {name}. Leave out competition=.")
                words = [word for word in words if word.lstrip("+") != f"competition={name}"]
                _anchor(own, self.whole.parent)
            # A group's choice is named by a word; here it would be taken for the group's content.
            chosen = [group for group in GROUPS if isinstance(whole.get(group), str)]
            choices = {group: whole.pop(group) for group in chosen}
            words = [f"{g}={choice}" for g, choice in choices.items() if g not in given] + words
            root.merge_with(whole)
        if "model" in given and not any(key.lstrip("~").startswith("preset") for key in given):
            # Composing the preset that the model replaces would take a third of a second.
            words = ["~preset", *words]
        ConfigStore.instance().store(ROOT_CONFIG, root)
        if any(key.partition(".")[0] == "sweep" for key in given):
            words = list(map(as_search_space, words))
        return [self._override(word, sweeping) for word in words]

    def _take_whole(self, word: str) -> bool:
        """Whether the word names a whole config, in any of the ways that come to mind."""
        key, _, value = word.partition("=") if "=" in word else ("", "", word)
        if word.startswith("~") and len(Path(word).parts) == 1:  # Hydra's way to delete a key.
            return False
        if key.lstrip("+") not in ("", "config", "competition", "experiment"):
            return False
        path = user_path(value.strip("'\""))
        if (len(path.parts) > 1 or key == "config") and (path / "config.yaml").is_file():
            path /= "config.yaml"
        node = _load(path) if path.suffix in YAML and path.is_file() else DictConfig({})
        stands_alone = _names_competition(node) or isinstance(node.get("competition"), str)
        if is_whole := key == "config" or (stands_alone and "defaults" not in node):
            self.whole = path
        return is_whole

    def _override(self, typed: str, sweeping: bool) -> str:
        key, value = key_of(typed), typed.partition("=")[2]
        if key.startswith(("~", "hydra")):
            return typed
        if "=" not in typed:
            example = typed if typed.endswith(YAML) else "home_credit"
            raise UserError(f"Write {typed} as key=value, such as competition={example}.")
        if key not in GROUPS or (key in ("cv", "sweep") and value.startswith("{")):
            return value_override(key, value, sweeping)
        if "," in value and not sweeping and not value.endswith(YAML):
            raise UserError(f"{typed} names several. Choose one, or add -m to run each in turn.")
        values = value.split(",") if sweeping else [value]
        return f"{key}={','.join(self._choice(key, one) for one in values)}"

    def _choice(self, group: str, value: str) -> str:
        """A YAML file's path, or a name that Hydra cannot parse, goes in under a plain name."""
        value = value.strip("'\"")
        own = self.folder and self.folder / group / f"{value}.yaml"
        if value.endswith(YAML):
            file = user_path(value)
        elif own and own.is_file() and (group == "experiment" or not parses(value)):
            file = own
        elif value in (choices := self.choices(group)) or "/" in value:
            return value if value.isidentifier() and parses(value) else quote(value)
        else:
            hint = suggestion(value, choices) if choices else "Give the path of a YAML file."
            raise UserError(f"There is no {group} {value}. {hint}")
        node, name = _load(file), f"file_{self.files_stored}"
        self.files_stored += 1
        if group == "competition":
            node.setdefault("name", literal(file.stem))
            _anchor(node, file.parent)
        package = "_global_" if group == "experiment" else None
        ConfigStore.instance().store(name, node, group=group, package=package)
        return name

    def to_plain(self, config: DictConfig, choices: dict[str, str | None]) -> dict[str, Any]:
        """The config without Hydra's own part, the competition knowing its name and folder."""
        own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        plain = cast(dict[str, Any], OmegaConf.to_container(own, resolve=True))
        competition, choice = plain.get("competition"), choices.get("competition")
        if not isinstance(competition, dict) or not (choice or {"name", "train"} & {*competition}):
            raise UserError(
                f"Set competition= to one of {listed(self.choices('competition'))}, "
                "or to the path of your own YAML."
            )
        known = {"name": choice, "code_dir": self.folder and str(self.folder)}
        return {**plain, "competition": known | competition}


def _load(file: Path) -> DictConfig:
    if not file.is_file():
        raise UserError(f"There is no file {file}. Check its path.")
    try:
        node = OmegaConf.load(file)
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"{file} cannot be read as YAML: {error}. Check the file.") from None
    if not isinstance(node, DictConfig):
        raise UserError(f"{file} holds a list. Write it as lines of key: value.")
    return node


def _names_competition(config: DictConfig) -> bool:
    """As a saved run does; an experiment at most adjusts one."""
    own = config.get("competition")
    return isinstance(own, DictConfig) and ("name" in own or "train" in own)


def _anchor(competition: DictConfig, folder: Path) -> None:
    """The folders that a YAML names are counted from its own."""
    written = cast(dict[str, Any], OmegaConf.to_container(competition))
    for key, default in (("data_dir", None), ("code_dir", ".")):
        path = written.get(key) or default
        if path is not None and not str(path).startswith("${"):
            home = Path(literal(str(folder.resolve())))
            competition[key] = str(home / user_path(str(path)))
