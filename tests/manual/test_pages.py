"""What can be checked of the manual without running it."""

import re
from pkgutil import resolve_name
from urllib.parse import unquote, urlsplit

import pytest
import yaml

from foldstack.config.competition import Competition
from foldstack.ranking.log_options import parse_log_options
from manual import pages
from toy import ROOT


def targets(page):
    """Each relative link's file, from the top of the checkout, and its anchor."""
    for link in map(urlsplit, pages.links(page)):
        if not link.scheme:
            file = (ROOT / page).parent / unquote(link.path) if link.path else ROOT / page
            yield file.resolve().relative_to(ROOT.resolve()).as_posix(), unquote(link.fragment)


@pytest.mark.parametrize("page", pages.PAGES)
def test_relative_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in targets(page):
        assert (ROOT / file).exists(), file
        assert not anchor or anchor in pages.anchors(file), f"{file}#{anchor}"


def test_the_readme_links_to_every_page():
    assert set(pages.PAGES[1:]) <= {file for file, _ in targets("README.md")}


@pytest.mark.parametrize("page", pages.PAGES)
def test_no_command_is_written_where_the_tests_would_miss_it(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    written = re.findall(r"(?:run\.py|foldstack)\s+(?:--?[a-z]|[\w.]+=)", text)
    assert len(pages.commands(page)) >= len(written)
    examples = pages.examples(page)
    assert pages.commands(page) or not any(e.file or e.language == "python" for e in examples)


def test_the_benchmarks_that_the_pages_name_exist():
    text = "".join((ROOT / page).read_text(encoding="utf-8") for page in pages.PAGES)
    named = set(re.findall(r"python -m\s+benchmarks\.(\w+)", text))
    assert named
    assert named <= {path.stem for path in (ROOT / "benchmarks").iterdir()}


@pytest.mark.parametrize("page", pages.PAGES)
def test_the_code_that_a_page_names_exists(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    for name in re.findall(r"(?<![\w/.])foldstack(?:\.\w+)+", text):
        assert resolve_name(name)
    # A table of blocks or steps leaves out the package, which the words above it give.
    for table in re.finditer(r"\| (?:`_target_`|function) \|.*\n\|-.*\n((?:\|.*\n)+)", text):
        above = re.findall(r"`(foldstack\.(?:blocks|fold_steps|ranking))`", text[: table.start()])
        for row in table[1].splitlines():
            for name in re.findall(r"`([\w.]+)", row.split("|")[1]):
                assert callable(resolve_name(f"{above[-1]}.{name}"))


def test_yaml_that_no_command_runs_is_a_valid_competition():
    loose = [
        e for p in pages.PAGES for e in pages.examples(p) if e.language == "yaml" and not e.file
    ]
    assert loose
    for example in loose:
        competition = Competition.model_validate(yaml.safe_load(example.text))
        if competition.logs:
            parse_log_options(competition)
