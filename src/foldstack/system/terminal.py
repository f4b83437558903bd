"""What a run tells the user as it goes."""

import html
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.status import Status
from rich.table import Table
from rich.text import Text

from foldstack.system.heartbeat import get_heartbeat

PLAIN_PROGRESS_LINES = 4
WIDTH_WHEN_PIPED = 160


def escape_controls(text: str) -> str:
    """Spell out control characters, so that a name in a file cannot drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda c: ascii(c[0])[1:-1], text)


class Terminal:
    """The console, with markup off since names and paths are the user's text."""

    def __init__(self) -> None:
        self.is_notebook = Console().is_jupyter
        # In a notebook, rich would make each line an HTML output of its own. A kernel also sets
        # FORCE_COLOR, which would make a cell pass for a terminal.
        self.console = Console(
            markup=False, highlight=False, emoji=False, soft_wrap=True, force_jupyter=False,
            force_terminal=False if self.is_notebook else None,
        )  # fmt: skip
        if not self.console.is_terminal:
            self.console.width = WIDTH_WHEN_PIPED
        self._status: Status | None = None
        self._bar: Any = None
        self._last_quarter = 0

    def say(self, heading: str, text: str = "", style: str = "bold") -> None:
        get_heartbeat().reset()
        self.console.print(Text.assemble((f"{heading:<10} ", style), escape_controls(text)))

    def note(self, text: str) -> None:
        self.say("Note", text, "bold yellow")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False)
        for column in table.columns:
            column.overflow = "fold"
        for row in rows:
            table.add_row(*map(escape_controls, row))
        self.console.print(table, soft_wrap=False)

    def progress(self, running: Sequence[str], done: int, total: int) -> None:
        if running:
            line = f"{done}/{total} models done; running {'; '.join(running[:3])}"
            self.show_progress(line, done, total)
        else:
            self.close()

    def show_progress(self, line: str, done: int, total: int) -> None:
        """Show a bar in a notebook, a live line on a terminal, or in a log each quarter."""
        heartbeat = get_heartbeat()
        heartbeat.line, heartbeat.is_animated = line, self.is_notebook or self.console.is_terminal
        if self.is_notebook:
            bar = f'<progress value="{done}" max="{total}"></progress>'
            # MathJax would otherwise read a name between two dollar signs as a formula.
            self._show_in_cell(f"{bar} <code>{html.escape(escape_controls(line))}</code>")
        elif self.console.is_terminal:
            self._status = self._status or self.console.status("")
            self._status.update(Text(escape_controls(line)))
            self._status.start()
        elif (quarter := PLAIN_PROGRESS_LINES * done // total) > self._last_quarter:
            self._last_quarter = quarter
            self.say("Progress", line)

    def _show_in_cell(self, markup: str) -> None:
        """Update one output in place, which unlike a widget needs no extension."""
        from IPython.display import HTML, display

        if self._bar:
            self._bar.update(HTML(markup))
        else:
            self._bar = display(HTML(markup), display_id=True)

    def close(self) -> None:
        if self._status:
            self._status.stop()
        if self._bar:
            self._show_in_cell("")
        heartbeat = get_heartbeat()
        if heartbeat.is_animated:
            heartbeat.reset()
        heartbeat.line, heartbeat.is_animated = "", False
        self._status, self._bar, self._last_quarter = None, None, 0


class QuietTerminal(Terminal):
    """A terminal for a Python object, which prints nothing and gives its notes as warnings.

    It shows progress only in a notebook.
    """

    def __init__(self, shows_progress: bool = False) -> None:
        self.is_notebook = shows_progress and Console().is_jupyter
        self._status, self._bar, self._last_quarter = None, None, 0

    def say(self, heading: str, text: str = "", style: str = "bold") -> None:
        if heading == "Note":
            warnings.warn(escape_controls(text), stacklevel=2)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        pass

    def show_progress(self, line: str, done: int, total: int) -> None:
        if self.is_notebook:
            super().show_progress(line, done, total)
