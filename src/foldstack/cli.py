"""The command line: Hydra's, with every mistake ending in one message and exit status 2."""

import argparse
import gc
import io
import os
import re
import sys
import tempfile
import time
import traceback
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from foldstack import __version__
from foldstack.collector import uncollected
from foldstack.composing import ROOT_CONFIG, Composer
from foldstack.errors import UserError
from foldstack.installation import CONF, DOCS, program
from foldstack.overrides import quoted
from foldstack.resources import limit_polars_threads, usable_threads
from foldstack.sweeps.grid import Point, close_grid, run_name
from foldstack.system_libraries import openmp_explained
from foldstack.terminal import Terminal, printable

if TYPE_CHECKING:
    from foldstack.command import Result

USER_ERROR, INTERRUPTED = 2, 130
INFO, TOPIC = ("--info", "-i"), re.compile(r"\w[\w-]*")
HYDRA_OPTIONS = (("--cfg", "-c"), ("--package", "-p"), INFO)
HYDRA_SWITCHES = (
    ("--help", "-h"), ("--multirun", "-m"), ("--run", "-r"), ("--hydra-help",), ("--resolve",),
)  # fmt: skip


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run_hydra(sys.argv[1:])
    except (UserError, _Refusal) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(USER_ERROR)
    except KeyboardInterrupt:
        print("\nStopped. The same command carries on from the finished folds.", file=sys.stderr)
        sys.stdout.flush()
        # A normal exit would wait for the fits that are still running.
        os._exit(INTERRUPTED)


class _Refusal(BaseException):
    """Carries a UserError past Hydra, which would add a message of its own and sweep on."""


def _read(arguments: list[str]) -> tuple[argparse.Namespace, list[str], list[str]]:
    """The options that are dealt with here, those that Hydra gets, and the overrides."""
    parser = argparse.ArgumentParser(program(), add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", "--config-path", "-cp")
    parser.add_argument("--config-name", "-cn", "--config")
    parser.add_argument("--version", action="version", version=f"foldstack {__version__}")
    for names in HYDRA_SWITCHES:
        parser.add_argument(*names, dest="flags", action="append_const", const=names[0])
    for names in HYDRA_OPTIONS:
        parser.add_argument(*names, dest="flags", action="append", type=f"{names[0]}={{}}".format)
    # Left bare, --info would take the override after it for its topic.
    words = [
        "--info=all" if word in INFO and not TOPIC.fullmatch(following) else word
        for word, following in pairwise([*arguments, ""])
    ]
    known, rest = parser.parse_known_args(words)
    if unknown := [word for word in rest if word.startswith("-")]:
        raise UserError(
            f"There is no option {unknown[0]}. Settings are written as key=value, with no dashes; "
            "--help shows how."
        )
    return known, known.flags or [], rest


def _run_hydra(arguments: list[str]) -> None:
    known, flags, typed = _read(arguments)
    multirun = "--multirun" in flags
    if "--help" in flags:
        typed = _for_help()
    composer = Composer(known.config_dir, known.config_name)
    # Starting up is all computation, so the time used so far says when the command began.
    started: float | None = time.time() - time.process_time()

    points: list[Point] = []

    @hydra.main(str(CONF), ROOT_CONFIG, version_base="1.3")
    def job(config: DictConfig) -> float | None:
        nonlocal started
        task = HydraConfig.get().overrides.task
        own = [word.lstrip("+") for word in task if _key(word) in varied]
        if varied:
            Terminal().say(f"Job {HydraConfig.get().job.num}", " ".join(own))
        try:
            with composer.active():
                plain = composer.plain(config, dict(HydraConfig.get().runtime.choices))
            if varied:
                plain["run"] = run_name(plain, HydraConfig.get().job.num)
            result = _execute(plain, started or time.time())
            points.append(Point(own, result.scores, result.folder.name if result.folder else ""))
            return result.score
        except UserError as error:
            if not varied:
                raise _Refusal(error) from None
            failure = str(error)
        except Exception as error:
            if not varied:
                raise
            traceback.print_exc()
            failure = f"{type(error).__name__}: {error}"
        finally:
            started = None
        Terminal().note(f"This job failed: {failure}")
        points.append(Point(own, {}, failure=failure))
        return None

    with tempfile.TemporaryDirectory() as scratch, composer.active():
        overrides = composer.overrides(typed, multirun)
        parsed = OverridesParser.create().parse_overrides(overrides)
        varied = {one.key_or_group for one in parsed if multirun and one.is_sweep_override()}
        if any(override.is_interval_sweep() for override in parsed):
            raise UserError("A grid cannot try a whole interval. Add sweep=bayes, or list values.")
        # Hydra's own folders and logs are of no use here; a run's folder has its config.
        quiet = [f"hydra.{kind}.dir={quoted(scratch)}" for kind in ("run", "sweep")]
        quiet += ["hydra.output_subdir=null", "hydra/job_logging=none"]
        # With -m its logging would also print every library's notes, Dask's by the hundred.
        quiet += ["hydra/hydra_logging=none"]
        os.environ["HYDRA_FULL_ERROR"] = "1"
        sys.argv[1:] = [*flags, *overrides, *quiet]
        job()
    close_grid(points)


def _for_help() -> list[str]:
    """Overrides that fill in the help's template, and save the time of composing a preset."""
    page = str(DOCS / "configuration.md").replace("$", "$$")
    return ["~preset", f"hydra.help.app_name='{program()}'", f"hydra.help.footer={quoted(page)}"]


def _key(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


def _execute(config: dict[str, Any], started: float) -> "Result":
    threads = config.get("threads")
    limit_polars_threads(threads if type(threads) is int and threads > 0 else usable_threads())
    # Modules live to the end, so collecting garbage among them is time lost in a short run.
    is_first_job = "foldstack.pipeline" not in sys.modules
    with uncollected():
        from foldstack.pipeline import execute

        if is_first_job:
            gc.freeze()
    with openmp_explained():
        return execute(config, {}, started)
