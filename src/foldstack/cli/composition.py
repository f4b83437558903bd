"""Composing the config with Hydra: the defaults, then the user's YAML, then their overrides."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar, cast

import yaml
from hydra import initialize_config_dir
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from foldstack.config.overrides import (
    build_override,
    can_parse,
    escape_interpolation,
    expand_user_path,
    get_key,
    quote,
    restore_column_keys,
    to_search_space,
)
from foldstack.errors import UserError, format_names, suggest
from foldstack.system.installation import CONF

ROOT_CONFIG = "foldstack"
GROUPS = ("competition", "preset", "model", "cv", "sweep", "experiment")
WITHOUT_MODELS = (
    "predict", "export", "leaderboard", "compare", "download", "submit", "record", "clean",
)  # fmt: skip
YAML = (".yaml", ".yml")


class UserConfigFirst(SearchPathPlugin):
    """A plugin that searches --config-dir first, so that built-in files never hide the user's."""

    folder: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folder:
            search_path.prepend("user", f"file://{self.folder}")


@contextmanager
def initialise_hydra() -> Iterator[None]:
    """Set Hydra up for foldstack, and then put back whatever the calling program had set up."""
    states = {kind: deepcopy(vars(kind())) for kind in (GlobalHydra, JobRuntime, VersionBase)}
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            yield
    finally:
        for kind, state in states.items():
            vars(kind()).update(state)


class Composer:
    """A translator from the user's overrides to Hydra's, and from its config to plain containers.

    A full config, such as a run's config.yaml, is merged over the defaults first. It may be
    `config_name`, the config.yaml in `config_dir`, or a path among the overrides.
    """

    def __init__(self, config_dir: str | Path | None, config_name: str | None = None) -> None:
        self.folder = expand_user_path(config_dir).resolve() if config_dir else None
        self.full_config: Path | None = None
        self.files_stored = 0
        if self.folder and self.folder.is_file():
            self.folder, self.full_config = None, self.folder
        elif self.folder and not self.folder.is_dir():
            raise UserError(f"The config folder {config_dir} does not exist. Check its path.")
        elif self.folder and (self.folder / "config.yaml").is_file():
            self.full_config = self.folder / "config.yaml"
        if config_name and (self.folder or config_name != "config"):
            name = config_name if config_name.endswith(YAML) else f"{config_name}.yaml"
            self.full_config = (self.folder or Path()) / name

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Let Hydra see the user's folder, and turn its errors into UserErrors."""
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

    def list_choices(self, group: str) -> list[str]:
        folders = [folder / group for folder in (self.folder, CONF) if folder]
        return sorted({file.stem for folder in folders for file in folder.glob("*.yaml")})

    def translate(self, typed: Sequence[str], multirun: bool = False) -> list[str]:
        """Put ROOT_CONFIG in Hydra's store, and return the overrides to compose it with."""
        words = [word for word in typed if not self._take_full_config(word)]
        given = {get_key(word): word.partition("=")[2] for word in words}
        root = _load(CONF / "config.yaml")
        if self.full_config:
            full = _load(self.full_config)
            if {"preset", "model"} & given.keys():
                full.pop("models", None)
            if _has_competition(full):
                competition = full.competition
                name = competition.setdefault("name", "custom")
                if given.get("competition", name) != name:
                    raise UserError(
                        f"{self.full_config} is a run of {name}. Leave out competition=."
                    )
                words = [word for word in words if word.lstrip("+") != f"competition={name}"]
                _resolve_folders(competition, self.full_config.parent)
            # `model: linear` chooses from a group, but merged it would be the group's content.
            chosen = [group for group in GROUPS if isinstance(full.get(group), str)]
            choices = {group: full.pop(group) for group in chosen}
            words = [f"{g}={choice}" for g, choice in choices.items() if g not in given] + words
            root.merge_with(full)
        needs_none = "model" in given or given.get("step") in WITHOUT_MODELS
        if needs_none and not any(key.lstrip("~").startswith("preset") for key in given):
            # Hydra would take a fifth of a second to load the preset, even to delete it.
            root.defaults = [{"preset": None} if "preset" in d else d for d in root.defaults]
        ConfigStore.instance().store(ROOT_CONFIG, root)
        if any(key.partition(".")[0] == "sweep" for key in given):
            words = list(map(to_search_space, words))
        return [self._translate_word(word, multirun) for word in words]

    def _take_full_config(self, word: str) -> bool:
        """If the word names a full config, remember its path and return True."""
        key, _, value = word.partition("=") if "=" in word else ("", "", word)
        if word.startswith("~") and len(Path(word).parts) == 1:  # Hydra's way to delete a key.
            return False
        if key.lstrip("+") not in ("", "config", "competition", "experiment"):
            return False
        path = expand_user_path(value.strip("'\""))
        if (len(path.parts) > 1 or key == "config") and (path / "config.yaml").is_file():
            path /= "config.yaml"
        node = _load(path) if path.suffix in YAML and path.is_file() else DictConfig({})
        stands_alone = _has_competition(node) or isinstance(node.get("competition"), str)
        if is_full := key == "config" or (stands_alone and "defaults" not in node):
            self.full_config = path
        return is_full

    def _translate_word(self, typed: str, multirun: bool) -> str:
        key, value = get_key(typed), typed.partition("=")[2]
        if key.startswith(("~", "hydra")):
            return typed
        if "=" not in typed:
            example = typed if typed.endswith(YAML) else "home_credit"
            raise UserError(f"Write {typed} as key=value, such as competition={example}.")
        if key not in GROUPS or (key in ("cv", "sweep") and value.startswith("{")):
            return build_override(key, value, multirun)
        if "," in value and not multirun and not value.endswith(YAML):
            raise UserError(f"{typed} names several. Choose one, or add -m to run each in turn.")
        values = value.split(",") if multirun else [value]
        return f"{key}={','.join(self._resolve_choice(key, name) for name in values)}"

    def _resolve_choice(self, group: str, value: str) -> str:
        """Return a name that Hydra can parse, storing the user's file under one if need be."""
        value = value.strip("'\"")
        local = self.folder and self.folder / group / f"{value}.yaml"
        if value.endswith(YAML):
            file = expand_user_path(value)
        elif local and local.is_file() and (group == "experiment" or not can_parse(value)):
            file = local
        elif value in (choices := self.list_choices(group)) or "/" in value:
            return value if value.isidentifier() and can_parse(value) else quote(value)
        else:
            hint = suggest(value, choices) if choices else "Give the path of a YAML file."
            raise UserError(f"There is no {group} {value}. {hint}")
        node, name = _load(file), f"file_{self.files_stored}"
        self.files_stored += 1
        if group == "competition":
            node.setdefault("name", escape_interpolation(file.stem))
            _resolve_folders(node, file.parent)
        package = "_global_" if group == "experiment" else None
        ConfigStore.instance().store(name, node, group=group, package=package)
        return name

    def to_plain(self, config: DictConfig, choices: dict[str, str | None]) -> dict[str, Any]:
        """Return the config less Hydra's keys, with the competition's name and code_dir set."""
        masked = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        plain = restore_column_keys(OmegaConf.to_container(masked, resolve=True))
        competition, choice = plain.get("competition"), choices.get("competition")
        if not isinstance(competition, dict) or not (choice or {"name", "train"} & {*competition}):
            raise UserError(
                f"Set competition= to one of {format_names(self.list_choices('competition'))}, "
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


def _has_competition(config: DictConfig) -> bool:
    """Return whether it defines a competition, as a run does; an experiment only adjusts one."""
    node = config.get("competition")
    return isinstance(node, DictConfig) and ("name" in node or "train" in node)


def _resolve_folders(competition: DictConfig, folder: Path) -> None:
    """Make the folders that a YAML names relative to the YAML's own folder."""
    written = cast(dict[str, Any], OmegaConf.to_container(competition))
    for key, default in (("data_dir", None), ("code_dir", ".")):
        path = written.get(key) or default
        if path is not None and not str(path).startswith("${"):
            home = Path(escape_interpolation(str(folder.resolve())))
            competition[key] = str(home / expand_user_path(str(path)))
