#!/usr/bin/env python3
"""Measures what snapshots cost on a large repository, against `git status`.

A scripted model on loopback notes when each request arrives. The same script runs in a one-file
repository and in a large one, so the difference is all that the project's size adds. Exits 1 if a
step adds more than 1.5 times `git status`, or the first request comes over 5 ms later.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

STEP_LIMIT = 1.5
DELAY_LIMIT_MS = 5


class Model(BaseHTTPRequestHandler):
    """Asks for `server.steps` shell commands, one a request, and then ends the turn."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if self.path == "/v1/models":
            self.reply(200, "application/json", json.dumps({"data": [{"id": "mock", "max_model_len": 128000}]}))
        else:
            self.reply(404, "application/json", "{}")

    def do_POST(self):
        arrived = time.perf_counter()
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.path != "/v1/chat/completions":
            return self.reply(404, "application/json", "{}")
        self.server.arrivals.append(arrived)
        step = len(self.server.arrivals)
        delta, finish = {"content": "Done."}, "stop"
        if step <= self.server.steps:
            command = json.dumps({"command": f"echo {step} >> src/0/0/0.txt"})
            function = {"name": "execute_command", "arguments": command}
            delta = {"tool_calls": [{"index": 0, "id": f"call_{step}", "type": "function", "function": function}]}
            finish = "tool_calls"
        chunk = json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
        self.reply(200, "text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n")

    def reply(self, status, kind, body):
        head = f"HTTP/1.1 {status} Scripted\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
        self.wfile.write((head + body).encode())

    def log_message(self, *_):
        pass


def call(command, project, home):
    """Runs a program with nothing of the real environment but PATH, and gives its milliseconds."""
    start = time.perf_counter()
    env = {"PATH": os.environ["PATH"], "HOME": str(home)}
    ended = subprocess.run(command, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if ended.returncode != 0:
        sys.exit(f"{' '.join(command)} exited with {ended.returncode}:\n{ended.stdout}{ended.stderr}")
    return (time.perf_counter() - start) * 1000


def make_repository(project, files):
    """Ten files of about 1 KiB to a folder, and fifty folders to a parent."""
    for number in range(files):
        file = project / "src" / str(number // 500) / str(number // 10 % 50) / f"{number % 10}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"line of file {number}\n" * 50)
    (project / ".gitignore").write_text("target/\n*.log\n__pycache__/\n/dist\n")
    # Git distrusts the stamps of files that are as new as its index.
    time.sleep(1.1)
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0"]
    for words in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "start"], ["status"]):
        call(["git", *words], project, project.parent)


def turn(executable, server, project, home, steps):
    """The milliseconds to the first request, between later ones, and to the exit."""
    server.arrivals, server.steps = [], steps
    base = f"http://127.0.0.1:{server.server_port}/v1"
    flags = ["--provider", "local", "--model", "mock", "--api-base", base, "--autonomy", "never_ask"]
    start = time.perf_counter()
    total = call([executable, "run", "Do the task.", *flags], project, home)
    times = [start, *server.arrivals]
    first, *gaps = [(later - earlier) * 1000 for earlier, later in zip(times, times[1:])]
    return first, gaps, total


def measure(executable, server, folder, files, steps, runs):
    project = folder / "project"
    make_repository(project, files)
    homes = [Path(tempfile.mkdtemp(dir=folder)) for _ in range(runs + 1)]
    idle = [turn(executable, server, project, home, 0) for home in homes[1:]]
    edited = project / "src/0/0/0.txt"
    original = edited.read_text()
    _, cold, _ = turn(executable, server, project, homes[0], steps)
    _, warm, _ = turn(executable, server, project, homes[0], steps)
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
        "git status": statistics.median(call(["git", "status"], project, homes[0]) for _ in range(runs)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executable", type=os.path.abspath)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--steps", type=int, default=15)
    parser.add_argument("--runs", type=int, default=11)
    args = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory(prefix="tera-bench-", dir="/var/tmp") as folder:
        small, large = (
            measure(args.executable, server, Path(folder, name), files, args.steps, args.runs)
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
