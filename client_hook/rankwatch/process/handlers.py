"""Whether an exception that is being handled will end the rank, by its handler's syntax."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from rankwatch.process import syntax

_EXITS = ("exit", "_exit", "quit", "abort")


def will_propagate(file: str, number: int) -> bool:
    """Whether that line is in ``finally``, is leaving a ``with``, or leads to a ``raise``."""
    path = syntax.path_to(file, number)
    for node in reversed(path):
        if isinstance(node, ast.ExceptHandler):
            return _always_leaves(node.body)
        final = getattr(node, "finalbody", None)
        if final and number >= final[0].lineno:
            return not _may_go_on(final)
    return bool(path) and isinstance(path[-1], (ast.With, ast.AsyncWith))


def _always_leaves(block: Sequence[ast.stmt]) -> bool:
    for statement in block:
        if _leaves(statement):
            return True
        if _may_go_on([statement]):
            return False
    return False


def _leaves(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return _always_leaves(statement.body) and _always_leaves(statement.orelse)
    if isinstance(statement, (ast.With, ast.Try)):
        return _always_leaves(getattr(statement, "finalbody", None) or statement.body)
    if isinstance(statement, ast.Expr):
        return syntax.name_of(statement.value) in _EXITS
    return isinstance(statement, ast.Raise)


def _may_go_on(block: Sequence[ast.stmt]) -> bool:
    jumps = (isinstance(x, (ast.Break, ast.Continue)) for x in syntax.within(block, syntax.LOOPS))
    return any(jumps) or any(isinstance(node, ast.Return) for node in syntax.within(block))
