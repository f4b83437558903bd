"""The command line, on which every user error ends in one message and exit status 2."""

import gc
import io
import os
import sys
import tempfile
import time
import traceback
from typing import TYPE_CHECKING, Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from foldstack.cli.arguments import Arguments, format_help, parse_arguments
from foldstack.cli.composition import GROUPS, ROOT_CONFIG, Composer
from foldstack.cli.grid import GridJob, choose_run_name, print_grid
from foldstack.config.overrides import get_key, quote
from foldstack.errors import UserError
from foldstack.system.garbage_collection import pause_garbage_collection
from foldstack.system.installation import CONF
from foldstack.system.openmp import explain_missing_openmp
from foldstack.system.resources import (
    limit_polars_threads,
    make_allocators_frugal,
    usable_threads,
)
from foldstack.system.terminal import Terminal, escape_controls

if TYPE_CHECKING:
    from foldstack.commands.result import StepResult

USER_ERROR, INTERRUPTED = 2, 130


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = parse_arguments(sys.argv[1:])
        composer = Composer(arguments.config_dir, arguments.config_name)
        if arguments.help:
            print(format_help({group: composer.list_choices(group) for group in GROUPS}))
        else:
            _run_hydra(arguments, composer)
    except (UserError, _UserExit) as error:
        print(f"Error: {escape_controls(str(error))}", file=sys.stderr)
        sys.exit(USER_ERROR)
    except KeyboardInterrupt:
        print("\nStopped. The same command carries on from the finished folds.", file=sys.stderr)
        sys.stdout.flush()
        # A normal exit would wait for the fits that are still running.
        os._exit(INTERRUPTED)


class _UserExit(BaseException):
    """A UserError that passes Hydra, which would add its own message and run the next job."""


def _run_hydra(arguments: Arguments, composer: Composer) -> None:
    multirun = "--multirun" in arguments.hydra_flags
    # Starting up is all computation, so the CPU time used so far says when the command began.
    started: float | None = time.time() - time.process_time()
    jobs: list[GridJob] = []

    @hydra.main(str(CONF), ROOT_CONFIG, version_base="1.3")
    def run_job(config: DictConfig) -> float | None:
        nonlocal started
        context = HydraConfig.get()
        values = [word.lstrip("+") for word in context.overrides.task if get_key(word) in varied]
        if varied:
            Terminal().say(f"Job {context.job.num}", " ".join(values))
        try:
            with composer.activate():
                plain = composer.to_plain(config, dict(context.runtime.choices))
            if varied:
                plain["run"] = choose_run_name(plain, context.job.num)
            result = _execute(plain, started or time.time())
            jobs.append(GridJob(values, result.scores, result.folder.name if result.folder else ""))
            return result.score
        except UserError as error:
            if not varied:
                raise _UserExit(error) from None
            failure = str(error)
        except Exception as error:
            if not varied:
                raise
            traceback.print_exc()
            failure = f"{type(error).__name__}: {error}"
        finally:
            started = None
        Terminal().note(f"This job failed: {failure}")
        jobs.append(GridJob(values, {}, failure=failure))
        return None

    with tempfile.TemporaryDirectory() as scratch, composer.activate():
        overrides = composer.translate(arguments.overrides, multirun)
        parsed = OverridesParser.create().parse_overrides(overrides)
        varied = {each.key_or_group for each in parsed if multirun and each.is_sweep_override()}
        if any(override.is_interval_sweep() for override in parsed):
            raise UserError("A grid cannot try a whole interval. Add sweep=bayes, or list values.")
        # Hydra's own folders and logs are of no use here; a run's folder has its config.
        quiet = [f"hydra.{kind}.dir={quote(scratch)}" for kind in ("run", "sweep")]
        quiet += ["hydra.output_subdir=null", "hydra/job_logging=none"]
        # With -m its logging would also print every library's notes, Dask's by the hundred.
        quiet += ["hydra/hydra_logging=none"]
        os.environ["HYDRA_FULL_ERROR"] = "1"
        sys.argv[1:] = [*arguments.hydra_flags, *overrides, *quiet]
        run_job()
    print_grid(jobs)


def _execute(config: dict[str, Any], started: float) -> "StepResult":
    threads = config.get("threads")
    threads = threads if type(threads) is int and threads > 0 else usable_threads()
    limit_polars_threads(threads)
    if config.get("memory"):
        make_allocators_frugal(threads)
    # Modules live to the end, so collecting garbage among them is time lost in a short run.
    is_first_job = "foldstack.commands.dispatch" not in sys.modules
    with pause_garbage_collection():
        from foldstack.commands.dispatch import execute

        if is_first_job:
            gc.freeze()
    with explain_missing_openmp():
        return execute(config, {}, started)
