"""The README and the pages under docs/, as their headings, links, examples and commands."""

import re
import shlex
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt

from toy import ROOT

PAGES = ["README.md", *sorted(f"docs/{file.name}" for file in (ROOT / "docs").glob("*.md"))]
NAMES_A_FILE = re.compile(r"(?:[Ss]ave this as|保存为|(?P<adds>Add this to))\s`(?P<file>[^`]+)`")
COMMAND = re.compile(r"(?:^|^\$ |&& )(?:python run\.py|foldstack) +(?!\.\.\.)([^#\s].*)")


@dataclass(frozen=True)
class Example:
    """Python or YAML. The paragraph before it may say to save it as a file, or add it to one."""

    language: str
    text: str
    file: str | None
    adds: bool


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def spans(page, *kinds):
    return [span for token in tokens(page) for span in token.children or () if span.type in kinds]


def links(page):
    return [s.attrs.get("href") or s.attrs["src"] for s in spans(page, "link_open", "image")]


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    titles = [found[at + 1].content for at, one in enumerate(found) if one.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def shown(page):
    """In order, each Example, and the arguments of each command in a shell block or a sentence."""
    paragraph = ""
    for token in tokens(page):
        if token.type == "inline":
            paragraph = token.content
            yield from _commands(s.content for s in token.children if s.type == "code_inline")
        elif token.type == "fence":
            named, paragraph = NAMES_A_FILE.search(paragraph), ""
            if token.info in ("python", "yaml"):
                file, adds = named.group("file", "adds") if named else (None, None)
                yield Example(token.info, token.content, file, bool(adds))
            else:
                yield from _commands(token.content.replace("\\\n", " ").splitlines())


def _commands(lines):
    for line in lines:
        if found := COMMAND.search(line.strip()):
            yield shlex.split(found[1], comments=True)


def examples(page):
    return [one for one in shown(page) if isinstance(one, Example)]


def commands(page):
    return [one for one in shown(page) if not isinstance(one, Example)]
