"""Passes if the code is unchanged, and each function's examples run all of it and depend on its result."""

import ast
import doctest
import sys
from pathlib import Path

source = Path("ranges.py").read_text()
tree = ast.parse(source)
functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
docs = {name: ast.get_docstring(node) or "" for name, node in functions.items()}
for node in [tree, *functions.values()]:
    if ast.get_docstring(node) is not None:
        del node.body[0]
if ast.dump(tree) != ast.dump(ast.parse(Path(__file__).with_name("original.txt").read_text())):
    sys.exit("the code was changed")
module = {}
exec(compile(tree, "ranges.py", "exec"), module)


def examples_hold(name, stand_in):
    test = doctest.DocTestParser().get_doctest(docs[name], {**module, name: stand_in}, name, None, 0)
    return doctest.DocTestRunner(verbose=False).run(test, out=lambda text: None).failed == 0


def traced(function, lines):
    def trace(frame, event, argument):
        if frame.f_code is function.__code__:
            lines.add(frame.f_lineno)
            return trace
        return None

    def call(*args, **kwargs):
        sys.settrace(trace)
        try:
            return function(*args, **kwargs)
        finally:
            sys.settrace(None)

    return call


for name in ("expand", "runs", "collapse"):
    if len(docs[name].split(">>>")[0].split()) < 3:
        sys.exit(f"{name}: no description")
    lines = set()
    if not examples_hold(name, traced(module[name], lines)):
        sys.exit(f"{name}: an example is wrong")
    missed = {node.lineno for node in ast.walk(functions[name]) if isinstance(node, ast.stmt)} - lines
    if missed:
        sys.exit(f"{name}: no example reaches lines {sorted(missed)}")
    if examples_hold(name, lambda *args, **kwargs: module[name](*args, **kwargs) * 2):
        sys.exit(f"{name}: no example shows a result")
print("1 passed")
