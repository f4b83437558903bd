"""The command line: Hydra's, with every mistake ending in one message and exit status 2."""

import argparse
import json
import os
import sys
import tempfile
import time

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from foldstack.composing import CONF, Composer
from foldstack.errors import UserError
from foldstack.resources import limit_polars_threads, usable_threads

USER_ERROR, INTERRUPTED = 2, 130


def main() -> None:
    try:
        _run_hydra(sys.argv[1:])
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(USER_ERROR)
    except KeyboardInterrupt:
        print("\nStopped. The same command carries on from the finished folds.", file=sys.stderr)
        sys.stdout.flush()
        # A normal exit would wait for the fits that are still running.
        os._exit(INTERRUPTED)


def _run_hydra(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", "--config-path", "-cp")
    parser.add_argument("--multirun", "-m", action="store_true")
    for flag in (("--config-name", "-cn"), ("--cfg", "-c"), ("--package", "-p")):
        parser.add_argument(*flag, dest="passed_on", action="append", type=f"{flag[0]}={{}}".format)
    known, rest = parser.parse_known_args(arguments)
    flags = [word for word in rest if word.startswith("-")] + (known.passed_on or [])
    composer = Composer(known.config_dir)
    # Starting up is all computation, so the time used so far says when the command began.
    started: float | None = time.time() - time.process_time()

    @hydra.main(str(CONF), "config", version_base="1.3")
    def job(config: DictConfig) -> float | None:
        nonlocal started
        plain = composer.plain(config, dict(HydraConfig.get().runtime.choices))
        threads = plain.get("threads")
        limit_polars_threads(threads if type(threads) is int and threads > 0 else usable_threads())
        if known.multirun and plain.get("run"):
            plain["run"] = f"{plain['run']}-{HydraConfig.get().job.num}"
        from foldstack.pipeline import execute

        try:
            return execute(plain, {}, started or time.time()).score
        finally:
            started = None

    with tempfile.TemporaryDirectory() as scratch, composer.active():
        overrides = [composer.override(w, known.multirun) for w in rest if not w.startswith("-")]
        # Hydra's own folders and logs are of no use here; a run's folder has its config.
        quiet = [
            f"hydra.run.dir={json.dumps(scratch, ensure_ascii=False)}",
            f"hydra.sweep.dir={json.dumps(scratch, ensure_ascii=False)}",
            "hydra.output_subdir=null",
            "hydra/job_logging=none",
        ]
        os.environ["HYDRA_FULL_ERROR"] = "1"
        sys.argv[1:] = [*flags, *(["--multirun"] if known.multirun else []), *overrides, *quiet]
        job()
