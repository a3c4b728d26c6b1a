"""The row of a table at which a test fails. A model reads it, so it holds only what the test's file does."""

from __future__ import annotations

import ast
import functools
import linecache
from types import CodeType

MAX_VALUE, MAX_VALUES, MAX_ITEMS = 120, 4, 12


@functools.lru_cache(maxsize=8)
def read(path: str) -> tuple[set[object], dict[int, set[str]]]:
    """The file's constants, and for each function's first line the variables of its loops."""
    nodes = list(ast.walk(ast.parse("".join(linecache.getlines(path)))))
    rows = {}
    for own in nodes:
        if isinstance(own, (ast.FunctionDef, ast.AsyncFunctionDef)):
            loops = [it.target for it in ast.walk(own) if isinstance(it, ast.For)]
            names = {it.id for loop in loops for it in ast.walk(loop) if isinstance(it, ast.Name)}
            rows[min(it.lineno for it in [own, *own.decorator_list])] = names
    return {it.value for it in nodes if isinstance(it, ast.Constant)}, rows


def written(value: object, constants: set[object], depth: int = 0) -> str:
    """Raises a ValueError for what the file does not spell out."""
    if value is None or type(value) in (bool, int, float):
        return repr(value)
    if type(value) in (str, bytes) and value in constants:
        return repr(value)
    if isinstance(value, (list, tuple, dict)) and len(value) <= MAX_ITEMS and depth < 3:
        for item in [*value, *(value.values() if isinstance(value, dict) else [])]:
            written(item, constants, depth + 1)
        if type(value) in (list, tuple, dict):
            return repr(value)
    raise ValueError


def inputs(code: CodeType, variables: dict[str, object]) -> str:
    try:
        constants, rows = read(code.co_filename)
    except (SyntaxError, ValueError):
        return ""
    given = {*code.co_varnames[: code.co_argcount], *code.co_freevars}
    shown = []
    for name, value in variables.items():
        if name in given or name in rows.get(code.co_firstlineno, ()):
            try:
                shown.append(f"{name} = {written(value, constants)}")
            except ValueError:
                pass
    return ", ".join([it for it in shown if len(it) <= MAX_VALUE][:MAX_VALUES])
