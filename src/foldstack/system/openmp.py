"""What LightGBM and XGBoost need from the system, which pip cannot install."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from foldstack.errors import UserError

BOOSTERS = {"lightgbm": "LightGBM", "xgboost": "XGBoost"}
OPENMP_COMMANDS = {
    "darwin": "brew install libomp",
    "win32": "winget install Microsoft.VCRedist.2015+.x64",
    "linux": "sudo apt-get install libgomp1 (Debian, Ubuntu) or sudo dnf install libgomp (Fedora)",
}


@contextmanager
def explain_missing_openmp() -> Iterator[None]:
    """Turn a booster's failure to load into a UserError with the command that mends it.

    Asking beforehand would mean importing it, which a cached run has no time for.
    """
    try:
        yield
    except Exception as error:
        if (booster := _find_failed_booster(error)) is None:
            raise
        command = OPENMP_COMMANDS.get(sys.platform, OPENMP_COMMANDS["linux"])
        raise UserError(
            f"{booster} cannot be loaded without the system's OpenMP library. Run: {command}"
        ) from error


def _find_failed_booster(error: BaseException | None) -> str | None:
    """Return the booster whose import ended in this error, or in one that this error rewords."""
    while error:
        # Windows names only the booster's own file, so the message cannot be relied on.
        if isinstance(error, OSError) or type(error).__name__ == "XGBoostError":
            for frame, _ in traceback.walk_tb(error.__traceback__):
                name = frame.f_globals.get("__name__")
                if name in BOOSTERS and frame.f_code.co_name == "<module>":
                    return BOOSTERS[name]
        error = error.__context__
    return None
