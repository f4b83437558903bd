"""Where this copy's own files are, and how its command is typed."""

import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel has conf/ and docs/ inside the package; a checkout has them at its top.
_HOME = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1]
CONF, DOCS = _HOME / "conf", _HOME / "docs"
COMMAND = "foldstack"


def get_program(anywhere: bool = False) -> str:
    """Return the words that start foldstack in the checkout's folder, or else `anywhere`."""
    if _HOME == _PACKAGE or Path(sys.argv[0]).stem == COMMAND:
        return COMMAND
    return quote_command(["python", str(_HOME / "run.py") if anywhere else "run.py"])


def quote_command(words: Iterable[str]) -> str:
    """Quote a command line. On Windows it is for PowerShell, as cmd cannot quote all text."""
    return " ".join(map(_quote_for_powershell if sys.platform == "win32" else shlex.quote, words))


def _quote_for_powershell(word: str) -> str:
    if re.fullmatch(r"[\w=.:/\\-]+", word):
        return word
    # PowerShell takes curly quotes for straight ones.
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
