"""The command line: Hydra's, with every mistake ending in one message and exit status 2."""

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

from foldstack.cli.arguments import Arguments, help_text, read_arguments
from foldstack.cli.composition import GROUPS, ROOT_CONFIG, Composer
from foldstack.cli.grid import Point, close_grid, run_name
from foldstack.config.overrides import key_of, quote
from foldstack.errors import UserError
from foldstack.system.garbage_collection import pause_garbage_collection
from foldstack.system.installation import CONF
from foldstack.system.openmp import explain_missing_openmp
from foldstack.system.resources import limit_polars_threads, usable_threads
from foldstack.system.terminal import Terminal, printable

if TYPE_CHECKING:
    from foldstack.commands.result import StepResult

USER_ERROR, INTERRUPTED = 2, 130


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = read_arguments(sys.argv[1:])
        composer = Composer(arguments.config_dir, arguments.config_name)
        if arguments.help:
            print(help_text({group: composer.choices(group) for group in GROUPS}))
        else:
            _run_hydra(arguments, composer)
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


def _run_hydra(arguments: Arguments, composer: Composer) -> None:
    multirun = "--multirun" in arguments.hydra_flags
    # Starting up is all computation, so the time used so far says when the command began.
    started: float | None = time.time() - time.process_time()

    points: list[Point] = []

    @hydra.main(str(CONF), ROOT_CONFIG, version_base="1.3")
    def job(config: DictConfig) -> float | None:
        nonlocal started
        task = HydraConfig.get().overrides.task
        own = [word.lstrip("+") for word in task if key_of(word) in varied]
        if varied:
            Terminal().say(f"Job {HydraConfig.get().job.num}", " ".join(own))
        try:
            with composer.active():
                plain = composer.to_plain(config, dict(HydraConfig.get().runtime.choices))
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
        overrides = composer.overrides(arguments.overrides, multirun)
        parsed = OverridesParser.create().parse_overrides(overrides)
        varied = {one.key_or_group for one in parsed if multirun and one.is_sweep_override()}
        if any(override.is_interval_sweep() for override in parsed):
            raise UserError("A grid cannot try a whole interval. Add sweep=bayes, or list values.")
        # Hydra's own folders and logs are of no use here; a run's folder has its config.
        quiet = [f"hydra.{kind}.dir={quote(scratch)}" for kind in ("run", "sweep")]
        quiet += ["hydra.output_subdir=null", "hydra/job_logging=none"]
        # With -m its logging would also print every library's notes, Dask's by the hundred.
        quiet += ["hydra/hydra_logging=none"]
        os.environ["HYDRA_FULL_ERROR"] = "1"
        sys.argv[1:] = [*arguments.hydra_flags, *overrides, *quiet]
        job()
    close_grid(points)


def _execute(config: dict[str, Any], started: float) -> "StepResult":
    threads = config.get("threads")
    limit_polars_threads(threads if type(threads) is int and threads > 0 else usable_threads())
    # Modules live to the end, so collecting garbage among them is time lost in a short run.
    is_first_job = "foldstack.commands.dispatch" not in sys.modules
    with pause_garbage_collection():
        from foldstack.commands.dispatch import execute

        if is_first_job:
            gc.freeze()
    with explain_missing_openmp():
        return execute(config, {}, started)
