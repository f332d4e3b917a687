"""The syntax tree around a line of the job's source. It is never parsed on the training thread."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rankwatch.process import sources

#: A line's statement, after all the nodes that enclose it in its function.
Path = tuple[Any, ...]

LOOPS = (ast.For, ast.AsyncFor, ast.While)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")
#: The parser would warn of a wrong one, on the job's stderr.
_ESCAPE = re.compile(r"\\[^\r\n]")


@functools.lru_cache(maxsize=128)
def path_to(file: str, number: int) -> Path:
    """Empty if there is no source."""
    lines = sources.lines(file)
    if not 0 < number <= len(lines):
        return ()
    # Parsing holds the GIL, so a line's own function is tried first.
    node: Any = _parse(_function_around(lines, number)) or tree_of(file)
    path: list[Any] = []
    while node := next((x for x in _inner(node) if _spans(x, number)), None):
        path = [] if isinstance(node, _SCOPES) else [*path, node]
    return tuple(path)


def tree_of(file: str) -> ast.Module | None:
    return _parse("".join(sources.lines(file)))


def calls_at(file: str, number: int) -> set[str]:
    """The names of the functions whose calls take up that line."""
    nodes = header(path[-1]) if (path := path_to(file, number)) else []
    return {name_of(call) for call in calls_in(nodes) if _spans(call, number)}


def header(statement: Any) -> list[ast.AST]:
    """A statement's parts, without the blocks below it."""
    inner = set(_inner(statement))
    return [node for node in ast.iter_child_nodes(statement) if node not in inner]


def calls_in(nodes: Iterable[ast.AST]) -> list[ast.Call]:
    return [node for node in within(nodes) if isinstance(node, ast.Call)]


def within(nodes: Iterable[ast.AST], stop_at: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """These nodes and all below them, apart from the functions that they define."""
    for node in nodes:
        if not isinstance(node, _SCOPES + stop_at):
            yield node
            yield from within(ast.iter_child_nodes(node), stop_at)


def name_of(node: ast.AST | None) -> str:
    """``sleep`` for ``time.sleep(1)``, ``time.sleep`` and ``sleep``."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def innermost(path: Path, kinds: type | tuple[type, ...]) -> Any:
    return next((node for node in reversed(path) if isinstance(node, kinds)), None)


def _inner(node: Any) -> list[Any]:
    return [each for block in _BLOCKS for each in getattr(node, block, ())]


def _spans(node: Any, number: int) -> bool:
    if not hasattr(node, "lineno"):  # a case of ``match``
        return bool(node.pattern.lineno <= number <= node.body[-1].end_lineno)
    return bool(node.lineno <= number <= node.end_lineno)


def _function_around(lines: Sequence[str], number: int) -> str:
    """The source of the function that the indentation puts a line in, at its own line numbers."""
    depth = _indent(lines[number - 1])
    for first in range(number - 2, -1, -1):
        if _begins_a_statement(lines[first]) and _indent(lines[first]) < depth:
            depth = _indent(lines[first])
            if lines[first].lstrip().startswith(("def ", "async def ")):
                break
    else:
        return ""
    ends = (
        index
        for index in range(number, len(lines))
        if _begins_a_statement(lines[index]) and _indent(lines[index]) <= depth
    )
    lead = "if 1:" if depth else ""
    return lead + "\n" * first + "".join(lines[first : next(ends, None)])


def _begins_a_statement(line: str) -> bool:
    return line.strip()[:1] not in ("", "#", ")")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


@functools.lru_cache(maxsize=8)
def _parse(source: str) -> ast.Module | None:
    try:
        return ast.parse(_ESCAPE.sub("__", source)) if source else None
    except (SyntaxError, ValueError, RecursionError):
        return None
