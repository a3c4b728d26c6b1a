"""The row of a table at which a test fails. A model reads it, so it holds only what the test's file does."""

from __future__ import annotations

import ast
import contextlib
import functools
import linecache
from types import CodeType

MAX_VALUE, MAX_VALUES, MAX_LITERAL_LINES = 120, 4, 8
LITERALS = (ast.Constant, ast.UnaryOp, ast.List, ast.Tuple, ast.Dict)
PLAIN = (type(None), bool, int, float, str, bytes, list, tuple, dict)


@functools.lru_cache(maxsize=8)
def read(path: str) -> tuple[set[str], list[ast.For | ast.With]]:
    """The file's literals, and its blocks."""
    nodes = list(ast.walk(ast.parse("".join(linecache.getlines(path)))))
    literals = set()
    for it in nodes:
        if isinstance(it, LITERALS) and (it.end_lineno or 0) - it.lineno < MAX_LITERAL_LINES:
            with contextlib.suppress(ValueError, TypeError):
                literals.add(repr(ast.literal_eval(it)))
    return literals, [it for it in nodes if isinstance(it, (ast.For, ast.With))]


def inputs(code: CodeType, line: int, variables: dict[str, object]) -> str:
    """Of the arguments, and of the variables of the loops around `line`."""
    literals, blocks = read(code.co_filename)
    names = {*code.co_varnames[: code.co_argcount], *code.co_freevars}
    for block in blocks:
        if not block.lineno < line <= (block.end_lineno or 0):
            continue
        if isinstance(block, ast.For):
            names |= {it.id for it in ast.walk(block.target) if isinstance(it, ast.Name)}
        elif "AssertionError" in linecache.getline(code.co_filename, block.lineno):
            return ""
    plain = {
        name: repr(it) for name, it in variables.items() if name in names and type(it) in PLAIN
    }
    shown = [f"{name} = {it}" for name, it in plain.items() if it in literals]
    return ", ".join([it for it in shown if len(it) <= MAX_VALUE][:MAX_VALUES])
