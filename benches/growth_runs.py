"""Runs the executable for growth.py, and takes its time and its peak memory."""

from __future__ import annotations

import contextlib
import json
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import agents
from agents import Agent, Run, Workspace
from mock_model import Call, MockModel, Request, Turn, text_of

ANSWER = "The work is done."


class WrongResult(Exception):
    """The work was not done, so its timing means nothing."""


def expect(wanted: str, text: str) -> None:
    if wanted not in text:
        raise WrongResult(f"{wanted!r} is not in {text[:200]!r} ... {text[-400:]!r}")


def call(tool: str, **arguments: object) -> Call:
    return Call(tool, json.dumps(arguments))


def command(line: str) -> Call:
    return call("execute_command", command=line)


@dataclass(frozen=True)
class Step:
    """A tool call, and text that its result must contain."""

    call: Call
    wanted: str


@dataclass(frozen=True)
class Cost:
    seconds: float
    mib: float


@dataclass(frozen=True)
class Outcome:
    run: Run
    mib: float

    @property
    def whole(self) -> Cost:
        """From launch to exit, less the time that the scripted model took."""
        waits = sum(request.replied - request.arrived for request in self.run.requests)
        return Cost(self.run.wall - waits, self.mib)

    @property
    def first_request(self) -> Cost:
        return Cost(self.run.requests[0].arrived - self.run.started, self.mib)

    @property
    def steps(self) -> list[Cost]:
        """From each reply to the next request."""
        return [Cost(b.arrived - a.replied, self.mib) for a, b in pairwise(self.run.main)]


class _Model(MockModel):
    """Plays steps and checks their results. It keeps the first request's body, and no other."""

    def __init__(self, steps: Sequence[Step]) -> None:
        super().__init__([*(Turn(calls=[step.call]) for step in steps), Turn(ANSWER)])
        self.steps = steps
        self.wrong: list[WrongResult] = []
        self.mib = 0.0

    def answer(self, request: Request) -> tuple[int, Turn]:
        answer = super().answer(request)
        if 0 < request.index <= len(self.steps):
            results = (item for item in reversed(request.items) if item["role"] == "tool")
            try:
                result = text_of(next(results, {}).get("content"))
                expect(self.steps[request.index - 1].wanted, result)
            except WrongResult as error:
                self.wrong.append(error)
        if request.index == len(self.steps):
            self.mib = sum(map(_peak_mib, agents.descendants()))
        if request.index != 0:
            request.body = {"stream": request.body.get("stream")}
        return answer


def _peak_mib(pid: int) -> float:
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_text()
        if not status.startswith("Name:\ttime\n") and (
            peak := re.search(r"VmHWM:\s*(\d+)", status)
        ):
            return int(peak[1]) / 1024
    return 0


@dataclass(frozen=True)
class Pilot:
    """The executable, with a home and a project."""

    agent: Agent
    space: Workspace

    def cli(self, *words: str, wanted: str) -> Outcome:
        """Runs a subcommand, which must succeed and print `wanted`."""
        # A direct child's peak would start at this interpreter's: the kernel keeps it over exec.
        timer = shutil.which("time") or sys.exit("GNU time is not on the PATH")
        peak = self.space.root / "peak"
        argv = [timer, "--format=%M", f"--output={peak}", str(self.agent.binary), *words]
        run = agents.launch(argv, self.space, {}, timeout=600)
        if run.exit_code:
            raise WrongResult(f"{words[0]} exited with {run.exit_code}: {run.stderr[-400:]!r}")
        expect(wanted, run.stdout)
        return Outcome(run, int(peak.read_text()) / 1024)

    def turn(self, *steps: Step, flags: Sequence[str] = (), task: str = "Do the task.") -> Outcome:
        """Runs one turn in which the model takes these steps."""
        with _Model(steps) as model:
            words = self.agent.arguments(self.space, model.base_url, task, False)
            limit = f"--max-iterations={len(steps) + 1}"
            outcome = self.cli(*words, limit, *flags, wanted=ANSWER)
        if model.wrong:
            raise model.wrong[0]
        if len(model.main_requests) != len(steps) + 1:
            raise WrongResult(f"{len(model.main_requests)} requests for {len(steps)} steps")
        outcome.run.requests = model.requests
        return Outcome(outcome.run, max(outcome.mib, model.mib))
