#!/usr/bin/env python3
"""Times the `grep` and `glob` tools against ripgrep, on a generated git tree.

    TERA_PILOT_BIN=PATH search.py [--files N] [-n RUNS]

A tool's time is the gap between the model's reply and its next request, so it includes policy,
the audit log and the session file. ripgrep's is from its launch to its exit, with its output
thrown away; it runs before each call, while the agent waits for the model. Every result must
agree with ripgrep's. Exits 1 if one does not, or if a median is over 1.3 times ripgrep's.

Needs Linux, git and `rg` on the PATH. RACE_SCRATCH is where the tree goes (default: /var/tmp).
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent / "peers"))

import agents
from agents import Agent, Workspace
from mock_model import Call, Json, Request, Turn, shell
from search_tree import RARE, RARE_EVERY, Tree

TARGET = 1.3
MEDIAN_FILE_BYTES = 2_000
# The tools' own rules: dotfiles are searched, and .git is not.
SAME_FILES = ("--no-config", "--hidden", "--glob=!.git")


@dataclass
class Search:
    """One search, as a tool call and as ripgrep's flags, and the seconds that each took."""

    label: str
    tool: str
    arguments: Json
    flags: Sequence[str]
    expected: set[str] = field(default_factory=set)
    ours: list[float] = field(default_factory=list)
    ripgrep: list[float] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return median(self.ours) / median(self.ripgrep)

    def check(self, result: str) -> None:
        """Exits unless `result` has ripgrep's total, and only lines that ripgrep printed."""
        shown = [] if result.startswith(("No matches in", "No files match")) else result.split("\n")
        total = len(shown)
        if shown and (cut := re.match(r"\[\d+ of (\d+) (matches )?shown", shown[-1])):
            shown, total = shown[:-1], int(cut[1])
        if total != len(self.expected) or not self.expected.issuperset(shown):
            sys.exit(f"{self.label}: ripgrep has {len(self.expected)} lines, not\n{result[-500:]}")


def searches() -> list[Search]:
    def grep(label: str, pattern: str, case: str, kind: str = "") -> Search:
        arguments: Json = {"pattern": pattern, "case_sensitive": case == "--case-sensitive"}
        flags = ["--line-number", case, "--regexp", pattern]
        if kind:
            arguments["include"] = f"*.{kind}"
            flags += only(f"*.{kind}")
        return Search(f"grep, {label}", "grep", arguments, flags)

    def glob(label: str, name: str) -> Search:
        return Search(f"glob, {label}", "glob", {"pattern": f"**/{name}"}, ["--files", *only(name)])

    def only(name: str) -> list[str]:
        # Unlike --glob, a type does not bring ignored files back.
        return [f"--type-add=wanted:{name}", "--type=wanted"]

    return [
        grep("no match", "NowhereInTheTree", "--case-sensitive"),
        grep("rare literal", RARE, "--case-sensitive"),
        grep("rare literal, any case", RARE.lower(), "--ignore-case"),
        grep("regex", r"await \w+dex\.\w+\(9\d\d\)", "--case-sensitive"),
        grep("common word, any case", "return", "--ignore-case"),
        grep("common word in `*.py`", "return", "--ignore-case", "py"),
        glob("no match", "*.nowhere"),
        glob("one file", f"*_{RARE_EVERY}.ts"),
        glob("a third of the files", "*.ts"),
    ]


def race(agent: Agent, space: Workspace, rg: str, all_: Sequence[Search], runs: int) -> None:
    def ripgrep(search: Search, output: int) -> str:
        ended = subprocess.run(
            [rg, *SAME_FILES, *search.flags],
            cwd=space.project,
            env=space.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            text=True,
            check=False,
        )
        if ended.returncode > 1:
            raise subprocess.CalledProcessError(ended.returncode, ended.args)
        return ended.stdout or ""

    for search in all_:
        search.expected = set(ripgrep(search, subprocess.PIPE).splitlines())
        if bool(search.expected) == search.label.endswith("no match"):
            sys.exit(f"{search.label}: ripgrep has {len(search.expected)} lines")
    order = [*all_] * runs

    def script(request: Request) -> Turn:
        if request.index > len(order):
            return Turn("Done.")
        if request.index % len(all_) == 1:
            print(f"round {request.index // len(all_) + 1}/{runs}", file=sys.stderr)
        if request.index == 0:
            # A command waits for the first snapshot, which would else slow both sides down.
            return shell("true")
        search = order[request.index - 1]
        started = time.monotonic()
        ripgrep(search, subprocess.DEVNULL)
        search.ripgrep.append(time.monotonic() - started)
        # A call that is repeated word for word, with the same result, stops a turn as stuck.
        arguments = search.arguments | {"max_results": 50 + request.index // len(all_)}
        return Turn(calls=[Call(search.tool, json.dumps(arguments))])

    space.write_home(".tera_pilot/config.json", json.dumps({"agent_max_iterations": 10_000}))
    run = agents.converse(agent, space, script, timeout=1_800)
    if run.exit_code or len(run.main) != len(order) + 2:
        sys.exit(f"exit {run.exit_code} after {len(run.main)} requests:\n{run.stderr[-500:]}")
    for search, asked, answered in zip(order, run.main[1:-1], run.main[2:], strict=True):
        search.check(answered.tool_results[-1])
        search.ours.append(answered.arrived - asked.replied)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("-n", "--runs", type=int, default=9)
    args = parser.parse_args()
    if args.files < RARE_EVERY or args.runs < 1:
        parser.error(f"--files must be at least {RARE_EVERY}, and --runs at least 1")
    rg = shutil.which("rg") or sys.exit("ripgrep (rg) is not on the PATH")
    agents.isolate()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch is removed
    [agent] = agents.find_agents(["tera-pilot"])
    all_ = searches()
    with agents.workspace() as space:
        tree = Tree(space.project, space.env, MEDIAN_FILE_BYTES)
        tree.grow(args.files)
        race(agent, space, rg, all_, args.runs)

    version = subprocess.check_output([rg, "--version"], text=True).split()[1]
    print(f"{tree.files:,} files, ripgrep {version}, medians of {args.runs}.\n")
    print("| Search | Results | Tera Pilot, ms | ripgrep, ms | Ratio |\n|---|--:|--:|--:|--:|")
    for search in all_:
        ours, theirs = median(search.ours) * 1000, median(search.ripgrep) * 1000
        figures = f"{len(search.expected):,} | {ours:,.0f} | {theirs:,.0f} | {search.ratio:.2f}"
        print(f"| {search.label} | {figures} |")
    missed = [search.label for search in all_ if search.ratio > TARGET]
    for label in missed:
        print(f"MISSED {label}: over {TARGET} times ripgrep", file=sys.stderr)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
