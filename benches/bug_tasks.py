#!/usr/bin/env python3
"""The tasks of real_bugs.py: one release of a package, with the tests of the next.

    bug_tasks.py REGISTRY NAME [--last N] [--needs PACKAGES] [--runner COMMAND] [VERSION ...]

adds to real_bugs.jsonl the consecutive releases of a package that make a task. They do if the new
tests pass on the new code and fail on the old, and a few changed lines are enough to mend that.
Those lines are found by leaving out parts of the release's difference and running the tests.
"""

from __future__ import annotations

import argparse
import difflib
import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path

from real_fixes import SCRATCH, SOURCE, TEST_FILE, Fix, files, lay_out, mixed, release, sh

LIST = Path(__file__).with_name("real_bugs.jsonl")
RUNNERS = {
    "pypi": "PYTHONPATH=src:. pytest -q -p no:cacheprovider",
    "npm": "node_modules/.bin/tape",
    "crates": "cargo test --offline --tests",
    "go": "go test",
}
HEAD = re.compile(r"\b(def|function|fn|func)\b|=> \{$|^\s*(?!if|for|while|switch)\w+ ?\(.*\) \{$")
MAX_HUNKS, MAX_LINES, MAX_RELEASE_HUNKS = 4, 30, 150
MAX_PARTS = 2
#: Packages that were held out until their runs were read.
READ = {
    *("bytes", "encoding/pem", "fastq", "is-my-json-valid", "jsonpointer", "static-eval"),
    *("deepmerge", "parse", "pathspec", "tinydb", "voluptuous"),
}
State = dict[str, bytes]


@dataclass
class Task:
    registry: str
    name: str
    old: str
    new: str
    test: str
    needs: str
    #: File, first line and end of what the fix replaces, counted from 0.
    faults: list[tuple[str, int, int]] = field(default_factory=list)
    one_function: bool = False

    @property
    def split(self) -> str:
        """By package, so that no code of a held-out task is seen in tuning."""
        if hashlib.sha256(self.name.encode()).digest()[0] % 3:
            return "tuning"
        return "read" if self.name in READ else "held_out"

    def state(self, version: str) -> State:
        found = files(release(Fix(self.registry, self.name, "", "", ""), version))
        if self.registry == "go":
            found["go.mod"] = f"module {self.name.replace('/', '.')}\n\ngo 1.25\n".encode()
        return found

    def environment(self) -> dict[str, str]:
        path, real = f"{SCRATCH}/python/bin:{os.environ['PATH']}", Path.home()
        if self.registry == "go":
            path = f"{SCRATCH}/go-{self.old}/files/go/bin:{path}"
        return {
            "PATH": path,
            "HOME": str(SCRATCH / "home"),
            "LANG": "C.UTF-8",
            "CGO_ENABLED": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", f"{real}/.rustup"),
            "CARGO_HOME": os.environ.get("CARGO_HOME", f"{real}/.cargo"),
        }

    def prepare(self, project: Path) -> None:
        """Makes `project` an empty folder but for what the tests need."""
        shutil.rmtree(project, ignore_errors=True)
        project.mkdir(parents=True)
        (SCRATCH / "home").mkdir(exist_ok=True)
        if not (SCRATCH / "python").exists():
            sh("python3 -m venv python && python/bin/pip install pytest pyyaml", SCRATCH)
        if self.registry == "npm":
            modules = SCRATCH / f"modules-{hashlib.sha256(self.needs.encode()).hexdigest()[:8]}"
            if not (modules / "package-lock.json").exists():
                modules.mkdir(exist_ok=True)
                sh(f"npm install --prefix . --ignore-scripts {self.needs}", modules)
            sh(f"cp -a {modules}/node_modules .", project)

    def status(self, project: Path, test: str = "", seconds: int = 120) -> int:
        """The tests' exit code, which is 124 if they run out of time."""
        words = ["timeout", str(seconds), "unshare", "-rn", "bash", "-c", test or self.test]
        env = self.environment()
        return subprocess.run(words, cwd=project, env=env, capture_output=True).returncode


def tasks() -> list[Task]:
    return [Task(**json.loads(line)) for line in LIST.read_text().splitlines()]


@dataclass(frozen=True)
class Hunk:
    path: str
    start: int
    end: int
    lines: tuple[bytes, ...]


def hunks(old: State, new: State) -> list[Hunk]:
    found = []
    for path in sorted(old.keys() & new.keys()):
        if SOURCE.search(path) and old[path] != new[path]:
            before, after = old[path].split(b"\n"), new[path].split(b"\n")
            for kind, a, b, c, d in difflib.SequenceMatcher(None, before, after).get_opcodes():
                found += [Hunk(path, a, b, tuple(after[c:d]))] if kind != "equal" else []
    return found


def applied(state: State, chosen: list[Hunk]) -> State:
    state = dict(state)
    for hunk in sorted(chosen, key=lambda it: -it.start):
        lines = state[hunk.path].split(b"\n")
        lines[hunk.start : hunk.end] = hunk.lines
        state[hunk.path] = b"\n".join(lines)
    return state


def needed(some: list[Hunk], given: list[Hunk], passes: Callable[[list[Hunk]], bool]) -> list[Hunk]:
    """Those of `some` that the tests need beside `given`, which alone is not enough."""
    if len(some) == 1:
        return some
    first, second = some[: len(some) // 2], some[len(some) // 2 :]
    if passes(given + first):
        return needed(first, given, passes)
    second = needed(second, given + first, passes)
    if len(second) > MAX_HUNKS or passes(given + second):
        return second
    return needed(first, given + second, passes) + second


def function_of(hunk: Hunk, state: State) -> tuple[str, int] | None:
    """The file and first line of the innermost function around the hunk, by indentation."""
    lines = state[hunk.path].decode().expandtabs(4).split("\n")
    own = [line.decode().expandtabs(4) for line in hunk.lines] + lines[hunk.start : hunk.end]
    depth = min((len(line) - len(line.lstrip()) for line in own if line.strip()), default=0)
    for at in reversed(range(hunk.start)):
        indent = len(lines[at]) - len(lines[at].lstrip())
        if re.match(r"\s*[\w(]", lines[at]) and indent < depth:
            if HEAD.search(lines[at]):
                return hunk.path, at
            depth = indent
    return None


def failing(task: Task, project: Path, test: str) -> set[str]:
    """Pytest's failing tests, without their parameters."""
    words = ["timeout", "20", "unshare", "-rn", "bash", "-c", f"{test} --tb=no"]
    done = subprocess.run(
        words, cwd=project, env=task.environment(), capture_output=True, text=True
    )
    return set(re.findall(r"(?m)^(?:FAILED|ERROR) (\S+?::[\w:]+)", done.stdout))


def commands(task: Task, project: Path, changed: list[str]) -> list[tuple[str, str]]:
    """Pairs of a quick test command and a whole one. A release often has several fixes, so after
    all its tests come single files of them, or for pytest single failing tests."""
    runner, quick = task.test, " ".join([task.test, *changed])
    if task.registry == "npm":
        folders = {re.sub(r"/[^/]+\.js$", "/*.js", it) for it in changed}
        alone = [(f"{runner} {it}",) * 2 for it in changed if len(changed) > 1]
        return [(quick, " ".join([runner, *sorted(folders)])), *alone[:MAX_PARTS]]
    if task.registry != "pypi":
        return [(runner, runner)]
    failed = sorted(failing(task, project, quick))
    others = {it: "".join(f" --deselect {own}" for own in failed if own != it) for it in failed}
    alone = [(f"{runner} {it}", runner + others[it]) for it in failed if 1 < len(failed) <= 8]
    return [(" ".join([runner, *failed]), runner), *alone[:MAX_PARTS]] if failed else []


def completed(task: Task, project: Path) -> str:
    """Fills in the task's test command and faults. Returns why it is no task, if it is none."""
    old, new = task.state(task.old), task.state(task.new)
    unfixed = mixed(old, new)
    every = hunks(unfixed, mixed(new, new))
    is_case = re.compile(r"(^|/)test[^/]*\.py$|_test\.py$|\.js$")
    cases = [path for path in sorted(new) if TEST_FILE.search(path) and is_case.search(path)]
    changed = [path for path in cases if old.get(path) != new[path]]
    if unfixed == old or not 0 < len(every) <= MAX_RELEASE_HUNKS:
        return "no new test, or too much is new"

    def status(test: str, chosen: list[Hunk]) -> int:
        lay_out(applied(unfixed, chosen), project)
        return task.status(project, test, 120 if task.registry in ("crates", "go") else 20)

    def passes(test: str, chosen: list[Hunk]) -> bool:
        return status(test, chosen) == 0

    lay_out(unfixed, project)
    reason = "the tests do not tell the releases apart"
    for quick, whole in commands(task, project, changed):
        if status(quick, []) in (0, 124) or not passes(quick, every):
            continue
        fix = needed(every, [], partial(passes, quick))
        size = sum(max(it.end - it.start, len(it.lines)) for it in fix)
        functions = {function_of(it, unfixed) for it in fix}
        reason = "the fix is large, or in no function"
        if len(fix) > MAX_HUNKS or size > MAX_LINES or functions == {None}:
            continue
        narrower = whole.replace(task.test, " ".join([task.test, *changed]))
        ways = [whole, narrower if task.registry == "pypi" else quick]
        if test := next((it for it in ways if passes(it, fix)), None):
            task.faults = [(it.path, it.start, it.end) for it in fix if function_of(it, unfixed)]
            task.test, task.one_function = test, len(functions) == 1
            return ""
    return reason


def versions(registry: str, name: str) -> list[str]:
    ask = {"pypi": f"pip index versions {name}", "npm": f"npm view {name} versions --json"}
    said = subprocess.run(ask[registry].split(), capture_output=True, text=True, check=True).stdout
    found = set(re.findall(r"(?<![\w.-])\d+(?:\.\d+)+(?![\w.-])", said))
    return sorted(found, key=lambda it: [int(part) for part in it.split(".")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("registry", choices=RUNNERS)
    parser.add_argument("name")
    parser.add_argument("versions", nargs="*")
    parser.add_argument("--last", type=int, default=10)
    parser.add_argument("--needs", default="")
    parser.add_argument("--runner")
    given = parser.parse_args()
    runner, project = given.runner or RUNNERS[given.registry], SCRATCH / "bug-list"
    Task(given.registry, given.name, "", "", "", given.needs).prepare(project)
    for old, new in pairwise(given.versions or versions(given.registry, given.name)[-given.last :]):
        task = Task(given.registry, given.name, old, new, runner, given.needs)
        if any((it.name, it.old) == (task.name, old) for it in tasks()):
            continue
        try:
            fault = completed(task, project)
        except subprocess.CalledProcessError:
            fault = "a release cannot be fetched"
        print(f"{task.name} {old} to {new}: {fault or 'added'}", flush=True)
        if not fault:
            with LIST.open("a") as file:
                file.write(json.dumps(asdict(task)) + "\n")


if __name__ == "__main__":
    main()
