"""Finding what a module imports and names, without running it."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from foldstack.errors import UserError
from foldstack.system.garbage_collection import pause_garbage_collection

WRITING_CALL = re.compile(r"write|save|dump|sink_|to_(csv|parquet)|touch|FileHandler|basicConfig")
IMPORT = re.compile(rb"\n *((?:from [\w.]+ )?import (?:\([^)]*\)|.*))")
WRITING_MODE = re.compile(r"[bt]?[wax][bt+]*")


def parse_source(source: bytes, file: Path) -> ast.Module:
    try:
        with pause_garbage_collection():
            return ast.parse(source)
    except SyntaxError as error:
        raise UserError(f"{file}, line {error.lineno}: {error.msg}. Mend that line.") from error


def parse_imports(source: bytes) -> ast.Module:
    """Parse only the imports, which is far quicker, of a module that gives each its own lines."""
    with pause_garbage_collection():
        return ast.parse(b"\n".join(IMPORT.findall(b"\n" + source)))


def list_imports(tree: ast.Module, package: str) -> set[str]:
    """List the dotted names that a module in `package` imports, inside functions too."""
    statements: list[Any] = list(tree.body)
    imports: set[str] = set()
    while statements:
        node = statements.pop()
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")
            base = parents[: len(parents) - node.level + 1] if node.level else []
            prefix = [part for part in (*base, node.module) if part]
            imports.update(".".join([*prefix, alias.name]) for alias in node.names)
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            statements += getattr(node, field, ())
    return imports


def list_literals(tree: ast.Module) -> set[str]:
    """List a module's string literals, less the names of files that it plainly writes."""
    outputs = (node for node in ast.walk(tree) if isinstance(node, ast.Call) and _writes(node))
    return set(_find_strings(tree)) - {text for call in outputs for text in _find_strings(call)}


def _writes(call: ast.Call) -> bool:
    name = getattr(call.func, "attr", getattr(call.func, "id", ""))
    if name == "open":
        return any(map(WRITING_MODE.fullmatch, _find_strings(call)))
    return bool(WRITING_CALL.match(name))


def _find_strings(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
