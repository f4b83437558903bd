import logging
import sys

import pytest

from foldstack.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """The command line in this process, in `tmp_path`. Gives the status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    # Hydra's --info sends every library's log to this test's output, for good.
    root = logging.getLogger()
    level, handlers = root.level, list(root.handlers)

    def call(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["foldstack", *map(str, arguments)])
        try:
            main()
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    yield call
    root.setLevel(level)
    root.handlers[:] = handlers
