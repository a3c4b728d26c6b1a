"""Notes which lines of the project each test reaches, whatever runs the tests."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import dis
import importlib.machinery
import importlib.util
import linecache
import os
import re
import sys
import threading
from collections import deque
from itertools import islice
from json import dumps
from os import getpid
from os.path import abspath
from types import FrameType
from typing import Any

from tera_inputs import inputs
from tera_traits import Traits

FOLDER = os.path.dirname(abspath(__file__))
ROOT = os.path.dirname(FOLDER) + os.sep
# A test may have a mock in its place, and in that of what a module holds.
OPEN, SET_TRACE = open, sys.settrace
LEAVING = {dis.opmap.get(name) for name in ("RETURN_VALUE", "RETURN_CONST")}
PAUSING = {dis.opmap.get(name) for name in ("YIELD_VALUE", "YIELD_FROM", "SEND", "RESUME")}
DELEGATING = dis.opmap.get("YIELD_FROM")
GENERATOR, COROUTINE = 0x220, 0x80
LOOP = re.compile(r"\s*(async +)?(for|while) .*[:([] *(#.*)?$")
MAX_STEPS = 200
# Of the passing rounds of one test's loops.
MAX_ROUNDS = 500
MAX_SEEN, MAX_TEXT, MAX_SIGN, MAX_MEMBERS = 200, 40, 3, 8


def depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def brief(value: object, text: str) -> str:
    """A model reads this, and any other text than a sign could be a secret."""
    if type(value) is str:
        return repr(value if value == text or len(value) <= MAX_SIGN else "...")
    is_plain = value is None or type(value) in (bool, float, int)
    return repr(value) if is_plain else f"{type(value).__name__}(...)"


def described(whole: object, text: str) -> str:
    members = whole if isinstance(whole, dict) else getattr(whole, "__dict__", {})
    listed = [f"{name}={brief(it, text)}" for name, it in islice(members.items(), MAX_MEMBERS)]
    return f"{type(whole).__name__}({', '.join(listed)})" if listed else ""


def is_meant_to_fail(test: FrameType) -> bool:
    """As pytest marks a test, or one of its cases."""
    frame = test.f_back
    while frame and "pyfuncitem" not in frame.f_code.co_varnames:
        frame = frame.f_back
    mark = frame and frame.f_locals["pyfuncitem"].get_closest_marker("xfail")
    return bool(mark and all(mark.args) and mark.kwargs.get("condition", True))


def is_at_a_pause(frame: FrameType) -> bool:
    """Up to Python 3.10, a frame waits one instruction before that."""
    step, *after = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 3 : 2]
    return bool(frame.f_code.co_flags & COROUTINE) and (step in PAUSING or DELEGATING in after)


class Tracer:
    def __init__(self) -> None:
        self.names: dict[str, str | None] = {}
        self.lines: set[tuple[str, int]] = set()
        self.noted: set[tuple[bool, int]] = set()
        self.test: FrameType | None = None
        self.raised: list[type] = []
        self.is_unwinding = False
        # What each line of the test reached when it last ran, and the same in the order of time.
        self.by_line: dict[int, set[tuple[str, int]]] = {}
        self.steps: deque[tuple[int, set[tuple[str, int]]]] = deque(maxlen=MAX_STEPS)
        # Whether it has asserted anything since its last note, and how many rounds were noted.
        self.has_asserted, self.rounds = False, 0
        self.late: set[tuple[str, int]] = set()
        # The test's line and variables at its latest error.
        self.state: tuple[int, dict[str, object]] = (0, {})
        # The latest last.
        self.seen: dict[tuple[int, str], str] = {}
        self.traits, self.has_traits, self.is_asserting = Traits(), False, False

    def note_traits(self, first: int, *reads: Any) -> None:
        self.has_traits = True
        if AssertionError not in self.raised:
            self.traits.note(first, *reads)

    def see(self, place: int, text: object, whole: object = None) -> object:
        if type(text) is str and len(text) <= MAX_TEXT:
            known = self.seen.pop((place, text), None)
            if len(self.seen) < MAX_SEEN:
                self.seen[place, text] = described(whole, text) if known is None else known
        return text

    def name(self, path: str) -> str | None:
        """Relative to the project, or None for other code."""
        if path not in self.names:
            whole = abspath(path)
            is_own = whole.startswith(ROOT) and whole.endswith(".py")
            is_own = is_own and "site-packages" not in whole and not whole.startswith(FOLDER)
            self.names[path] = whole[len(ROOT) :] if is_own else None
        return self.names[path]

    def call(self, frame: FrameType, *_: Any) -> Any:
        code = frame.f_code
        if self.name(code.co_filename) is None:
            # An error in a subtest is caught before it leaves the test.
            if code.co_name == "addSubTest" and any(map(frame.f_locals.get, code.co_varnames[3:4])):
                self.raised.append(AssertionError)
            return None
        # A fixture may have such a name too.
        is_test = code.co_name.startswith(("test", "runTest")) and not code.co_flags & GENERATOR
        if self.test is None and is_test:
            self.test, self.raised, self.late = frame, [], set()
            self.by_line, self.has_asserted, self.rounds = {0: self.lines}, False, 0
        if code.co_name == "<module>" and frame.f_back and self.test is None:
            return self.in_import
        if frame is self.test:
            return self.in_test
        # A run that notes traits has no use for lines, which take most of the time.
        return None if self.has_traits else self.in_code

    def in_import(self, _frame: FrameType, event: str, _: Any) -> Any:
        """What runs before a test counts for it, as its fixtures do, but for imports."""
        if event == "return":
            self.lines, self.seen = set(), {}
        return self.in_import

    def in_code(self, frame: FrameType, *_: Any) -> Any:
        self.lines.add((frame.f_code.co_filename, frame.f_lineno))
        return self.in_code

    def in_test(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            self.is_unwinding = False
            text = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
            if self.has_asserted and frame.f_lineno in self.by_line and LOOP.match(text):
                self.end_round(frame)
            if self.is_asserting:
                self.traits.end_assertion()
            self.is_asserting = "assert" in text or "subTest" in text
            self.has_asserted |= self.is_asserting
            self.lines = self.by_line[frame.f_lineno] = set()
            self.steps.append((frame.f_lineno, self.lines))
        elif event == "exception":
            if AssertionError not in self.raised:
                self.late = self.since_last_assertion(frame)
            self.raised.append(argument[0])
            self.is_unwinding = argument[0] not in (StopIteration, StopAsyncIteration)
            self.state = frame.f_lineno, dict(frame.f_locals)
        elif event == "return":
            step = frame.f_code.co_code[frame.f_lasti]
            if is_at_a_pause(frame) and not self.is_unwinding:
                return self.in_test
            # A subtest's failure is caught before it leaves the test.
            failed = step not in LEAVING or AssertionError in self.raised
            is_news = failed or self.has_asserted or not self.rounds
            if failed and is_meant_to_fail(frame):
                self.traits.drop_test()
            elif is_news and not any("Skip" in kind.__name__ for kind in self.raised):
                self.note(frame, failed)
            self.test, self.lines, self.by_line, self.seen = None, set(), {}, {}
            self.state = 0, {}
            self.steps.clear()
        return self.in_test

    def end_round(self, test: FrameType) -> None:
        """Each row of a test's table counts as a test."""
        failed = AssertionError in self.raised
        if failed or self.rounds < MAX_ROUNDS:
            self.note(test, failed)
        self.raised, self.late, self.seen = [], set(), {}
        self.has_asserted, self.rounds = False, self.rounds + 1

    def since_last_assertion(self, test: FrameType) -> set[tuple[str, int]]:
        """With what the blocks around the failing line have prepared."""
        reached: set[tuple[str, int]] = set()
        path = test.f_code.co_filename
        for line, lines in reversed(self.steps):
            is_another = reached and line != test.f_lineno
            if is_another and "assert" in linecache.getline(path, line or 0):
                break
            reached |= lines
        own = depth(linecache.getline(path, test.f_lineno))
        for line, lines in self.by_line.items():
            text = linecache.getline(path, line or 0)
            if text and depth(text) < own and "assert" not in text:
                reached |= lines
        return reached

    def by_file(self, lines: set[tuple[str, int]]) -> dict[str, list[int]]:
        files: dict[str, list[int]] = {}
        for path, line in lines:
            files.setdefault(self.name(path) or "", []).append(line or 0)
        return files

    def note(self, test: FrameType | None, failed: bool, is_cut: bool = False) -> None:
        self.traits.end_test(failed)
        lines = self.lines.union(*self.by_line.values())
        key = (failed, hash((frozenset(lines), frozenset(self.seen))))
        if key in self.noted:
            return
        self.noted.add(key)
        record: dict[str, object] = {
            "failed": failed,
            "is_cut": is_cut,
            "lines": self.by_file(lines),
        }
        record["name"] = test.f_code.co_name if test else ""
        if test and failed:
            # This runs within the test, and a value's `repr` is the project's code.
            with contextlib.suppress(Exception):
                place = self.name(test.f_code.co_filename), self.state[0]
                record["inputs"] = place, inputs(test.f_code, *self.state)
        record["late"] = self.by_file(self.late if failed else set())
        seen = [{"place": at, "text": text, "whole": it} for (at, text), it in self.seen.items()]
        record["seen"] = seen[::-1]
        with OPEN(f"{FOLDER}/{getpid()}.jsonl", "a") as file:
            file.write(dumps(record) + "\n")

    def finish(self) -> None:
        SET_TRACE(None)
        if self.test:
            # Python has ended the trace there, as it does at the limit of recursion.
            self.note(self.test, True, is_cut=True)
        elif not self.noted and (self.lines or self.has_traits):
            # A plain script is one test.
            self.note(None, hasattr(sys, "last_value"))
        self.traits.write(f"{FOLDER}/{getpid()}.traits")


def load_the_usual_one() -> None:
    others = [path for path in sys.path if abspath(path) != FOLDER]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


load_the_usual_one()
tracer = Tracer()
vars(builtins).update(_tera_see=tracer.see, _tera_note=tracer.note_traits)
atexit.register(tracer.finish)
threading.settrace(tracer.call)
SET_TRACE(tracer.call)
# A process has one trace function, which a tool for coverage would replace, from C if it can.
vars(sys)["settrace"] = vars(threading)["settrace"] = lambda _: None
vars(sys)["modules"]["coverage.tracer"] = None
os.environ["COVERAGE_CORE"] = "pytrace"
