import faulthandler
import gc
import logging
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

# Tests run side by side, where a booster's idle threads would spin on the others' cores.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# With this many libraries loaded, full collections take a tenth of the time.
gc.set_threshold(20_000)

WIDE, NARROW = 1280, 375
CHARTS = """() => [...document.querySelectorAll('figure.chart')].map(figure => ({
    title: figure.querySelector('figcaption')?.textContent ?? '',
    drawn: figure.getBoundingClientRect().height > 10 &&
        [...figure.querySelectorAll('.mark')].some(mark => {
            const box = mark.getBoundingClientRect();
            const whole = mark.closest('svg').getBoundingClientRect();
            return box.width + box.height > 0 && box.right >= whole.left && box.left <= whole.right
                && box.bottom >= whole.top && box.top <= whole.bottom;
        }),
}))"""


def locate_crash_log(worker):
    return Path(tempfile.gettempdir(), f"crash-{worker['testrunuid']}-{worker['workerid']}.txt")


@pytest.fixture(scope="session", autouse=True)
def crash_log(pytestconfig):
    """Keep the stack of a worker that crashes, which would be lost among the progress dots."""
    if not (worker := getattr(pytestconfig, "workerinput", None)):
        yield
        return
    with locate_crash_log(worker).open("w") as file:
        faulthandler.enable(file)
        yield
        faulthandler.disable()
    locate_crash_log(worker).unlink()


def pytest_handlecrashitem(report):
    if (file := locate_crash_log(report.node.workerinput)).exists():
        report.longrepr += f"\n{file.read_text() or 'It exited, or was killed from outside.'}"
        file.unlink()


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """As in a run. A learner that is called directly would otherwise be ten times as slow."""
    from foldstack.training.scheduler import limit_blas

    with limit_blas():
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real competition files, which cannot be shipped with the project."""
    folder = os.environ.get("FOLDSTACK_REAL_DATA")
    if not folder:
        pytest.skip("FOLDSTACK_REAL_DATA is not set")
    return Path(folder)


@dataclass(frozen=True)
class Opened:
    """A page's text, and the title of each of its charts."""

    text: str
    charts: list[str]


@pytest.fixture(scope="module")
def browser():
    """Not for the session: Playwright's event loop would stay running under other tests."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Opens an HTML file, and fails on a console error, a request for anything else, a script,
    a chart that is not drawn, or a page that scrolls sideways on a phone.
    """

    def opened(file):
        address, faults = Path(file).resolve().as_uri(), []
        page = browser.new_page(offline=True)
        page.on("console", lambda m: m.type == "error" and faults.append(f"console: {m.text}"))
        page.on("pageerror", lambda error: faults.append(f"error: {error}"))
        page.on("request", lambda r: r.url != address and faults.append(f"request: {r.url}"))
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        for width in (NARROW, WIDE):
            page.set_viewport_size({"width": width, "height": 900})
            charts = page.evaluate(CHARTS)
            faults += [f"not drawn: {chart['title']}" for chart in charts if not chart["drawn"]]
            if page.evaluate("document.documentElement.scrollWidth") > width:
                faults.append(f"wider than {width} pixels")
        faults += ["a script"] * page.locator("script").count()
        text = page.inner_text("body")
        page.close()
        assert not faults
        return Opened(text, [chart["title"] for chart in charts])

    return opened


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """The command line in this process, in `tmp_path`. Gives the status, output and errors."""
    from foldstack.cli.main import main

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
