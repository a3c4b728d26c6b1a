#!/usr/bin/env python3
"""Measures what undo's scan costs on a large repository, against `git status`.

A scripted model on loopback notes when each request arrives. The same script runs in a one-file
repository and in a large one, so the difference is all that the project's size adds. Exits 1 if a
step adds more than 1.5 times `git status`, or the first request comes over 5 ms later.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("peers")))
from mock_model import MockModel, Turn, shell

STEP_LIMIT = 1.5
DELAY_LIMIT_MS = 5


def call(command: list[str], project: Path, home: Path) -> float:
    """Runs a program with nothing of the real environment but PATH, and gives its milliseconds."""
    start = time.perf_counter()
    env = {"PATH": os.environ["PATH"], "HOME": str(home)}
    ended = subprocess.run(
        command, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if ended.returncode != 0:
        sys.exit(
            f"{' '.join(command)} exited with {ended.returncode}:\n{ended.stdout}{ended.stderr}"
        )
    return (time.perf_counter() - start) * 1000


def make_repository(project: Path, files: int) -> None:
    """Ten files of about 1 KiB to a folder, and fifty folders to a parent."""
    for number in range(files):
        file = project / "src" / str(number // 500) / str(number // 10 % 50) / f"{number % 10}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"line of file {number}\n" * 50)
    (project / ".gitignore").write_text("target/\n*.log\n__pycache__/\n/dist\n")
    # Git distrusts the stamps of files that are as new as its index.
    time.sleep(1.1)
    identity = [
        "-c",
        "user.name=Bench",
        "-c",
        "user.email=bench@example.invalid",
        "-c",
        "gc.auto=0",
    ]
    for words in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "start"], ["status"]):
        call(["git", *words], project, project.parent)


def turn(
    executable: str, project: Path, home: Path, steps: int
) -> tuple[float, list[float], float]:
    """The milliseconds to the first request, between later ones, and to the exit."""
    script = [*(shell(f"echo {step} >> src/0/0/0.txt") for step in range(steps)), Turn("Done.")]
    with MockModel(script) as model:
        flags = f"--provider local --model mock --api-base {model.base_url} --autonomy never_ask"
        flags += " --sandbox off"
        start = time.monotonic()
        total = call([executable, "run", "Do the task.", *flags.split()], project, home)
    times = [start, *(request.arrived for request in model.main_requests)]
    first, *gaps = [(later - earlier) * 1000 for earlier, later in pairwise(times)]
    return first, gaps, total


def measure(executable: str, folder: Path, files: int, steps: int, runs: int) -> dict[str, float]:
    project = folder / "project"
    make_repository(project, files)
    homes = [Path(tempfile.mkdtemp(dir=folder)) for _ in range(runs + 1)]
    idle = [turn(executable, project, home, 0) for home in homes[1:]]
    edited = project / "src/0/0/0.txt"
    original = edited.read_text()
    _, cold, _ = turn(executable, project, homes[0], steps)
    _, warm, _ = turn(executable, project, homes[0], steps)
    changed = edited.read_text()
    for _ in range(2):
        call([executable, "undo"], project, homes[0])
    if changed.count("\n") != original.count("\n") + 2 * steps or edited.read_text() != original:
        sys.exit("the commands did not run, or undo did not take them back")
    return {
        "first request, empty store": statistics.median(first for first, _, _ in idle),
        "whole turn with no call": statistics.median(total for _, _, total in idle),
        "first step, empty store": cold[0],
        "first step of a later turn": warm[0],
        "later step": statistics.median(cold[1:] + warm[1:]),
        "git status": statistics.median(
            call(["git", "status"], project, homes[0]) for _ in range(runs)
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executable", type=os.path.abspath)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--steps", type=int, default=15)
    parser.add_argument("--runs", type=int, default=11)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tera-bench-", dir="/var/tmp") as folder:
        small, large = (
            measure(args.executable, Path(folder, name), files, args.steps, args.runs)
            for name, files in (("small", 1), ("large", args.files))
        )
    print(f"{'milliseconds':<30}{'1 file':>10}{f'{args.files:,} files':>16}")
    for name in small:
        print(f"{name:<30}{small[name]:>10.1f}{large[name]:>16.1f}")
    delay = large["first request, empty store"] - small["first request, empty store"]
    ratio = (large["later step"] - small["later step"]) / large["git status"]
    print(f"\nThe first request comes {delay:.1f} ms later (limit {DELAY_LIMIT_MS}).")
    print(f"A step adds {ratio:.2f} times git status (limit {STEP_LIMIT}).")
    sys.exit(delay > DELAY_LIMIT_MS or ratio > STEP_LIMIT)


if __name__ == "__main__":
    main()
