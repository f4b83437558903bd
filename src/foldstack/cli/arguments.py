"""The command line's options, and its help."""

import argparse
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from foldstack import __version__
from foldstack.errors import UserError
from foldstack.system.installation import DOCS, get_program

INFO, TOPIC = ("--info", "-i"), re.compile(r"\w[\w-]*")
HYDRA_OPTIONS = (("--cfg", "-c"), ("--package", "-p"), INFO)
HYDRA_SWITCHES = (("--multirun", "-m"), ("--run", "-r"), ("--hydra-help",), ("--resolve",))
HELP = """\
foldstack: from a competition's raw files to a stacked submission and its out-of-fold score.

  {program} competition=home_credit                      train, stack and predict
  {program} competition=custom data_dir=DIR metric=auc   any train/test/sample folder
  {program} competition=home_credit preset=quick         fewer models
  {program} competition=home_credit model=catboost       one model

With -m, try a grid of values or tune a model:
  {program} -m competition=home_credit model=lightgbm model.params.num_leaves=15,31
  {program} -m competition=uci_credit model=lightgbm sweep=bayes sweep.trials=50

step= all, eda, features, train, stack, predict, export, scorecard, similar, leaderboard, compare,
      demo_data, download, submit, record or clean

{groups}

--cfg job prints the composed configuration, and --config-dir DIR adds your own YAML.
Every key is explained in {manual}"""


@dataclass(frozen=True)
class Arguments:
    overrides: list[str]
    hydra_flags: list[str]
    config_dir: str | None
    config_name: str | None
    help: bool


def parse_arguments(typed: Sequence[str]) -> Arguments:
    parser = argparse.ArgumentParser(get_program(), add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", "--config-path", "-cp")
    parser.add_argument("--config-name", "-cn", "--config")
    parser.add_argument("--help", "-h", action="store_true")
    parser.add_argument("--version", action="version", version=f"foldstack {__version__}")
    for names in HYDRA_SWITCHES:
        parser.add_argument(*names, dest="hydra_flags", action="append_const", const=names[0])
    for names in HYDRA_OPTIONS:
        joined = f"{names[0]}={{}}".format
        parser.add_argument(*names, dest="hydra_flags", action="append", type=joined)
    parser.set_defaults(hydra_flags=[])
    # A bare --info would take the override after it as its topic.
    words = [
        "--info=all" if word in INFO and not TOPIC.fullmatch(following) else word
        for word, following in pairwise([*typed, ""])
    ]
    known, overrides = parser.parse_known_args(words)
    if unknown := [word for word in overrides if word.startswith("-")]:
        raise UserError(
            f"There is no option {unknown[0]}. Settings are written as key=value, with no dashes; "
            "--help shows how."
        )
    return Arguments(overrides, **vars(known))


def format_help(choices: Mapping[str, Sequence[str]]) -> str:
    """Return the help without Hydra, which takes most of a second to list each group's choices."""
    groups = "\n".join(f"{group}= {', '.join(names)}" for group, names in choices.items())
    return HELP.format(program=get_program(), groups=groups, manual=DOCS / "configuration.md")
