#!/usr/bin/env python3
"""Runs scripted tasks through the daemon on loopback, with streams open and a kill -9 half way.

Linux only. Each task appends its number to a file with a confined command, so the files show how
often it ran. Exits 1 if a task is lost or runs twice, if a stream misses or repeats an event, or if
the daemon's memory grows.
"""

import argparse
import http.client
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("peers")))
from mock_model import Json, MockModel, Request, Turn, shell

WORKSPACES = 8
# From the second fifth of a process's tasks to the last fifth.
GROWTH_LIMIT = 1.10
LAST_EVENTS = {"completed", "cancelled", "error"}


Events = list[tuple[int, str]]


class Model:
    """Answers the prompt `N` with a command that records N, and then says that it is done."""

    def __init__(self) -> None:
        self.may_answer = threading.Event()
        self.begun: list[int] = []

    def __call__(self, request: Request) -> Turn:
        self.may_answer.wait()
        prompt = request.items[-1]["content"]
        if not prompt.isdigit():
            return Turn("Done.")
        self.begun.append(int(prompt))
        return shell(f"echo {prompt} >> ran.txt")


class Daemon:
    def __init__(self, command: list[str], folder: Path) -> None:
        self.command, self.folder, self.token = command, folder, secrets.token_hex(16)
        self.is_up, self.lock = threading.Event(), threading.Lock()
        self.open_streams = self.ended = 0

    def start(self) -> None:
        env = {
            "HOME": str(self.folder / "home"),
            "PATH": os.environ["PATH"],
            "TERA_PILOT_TOKEN": self.token,
        }
        self.process = subprocess.Popen(
            self.command, cwd=self.folder / "work", env=env, stdout=subprocess.PIPE
        )
        assert self.process.stdout
        self.port = int(self.process.stdout.readline().rsplit(b":", 1)[1])
        self.is_up.set()

    def kill(self) -> None:
        self.is_up.clear()
        self.process.kill()
        self.process.wait()

    def request(
        self, path: str, body: Json | None = None, after: int = 0
    ) -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Connection": "close",
            "Last-Event-ID": str(after),
        }
        connection.request(
            "GET" if body is None else "POST",
            path,
            None if body is None else json.dumps(body),
            headers,
        )
        return connection.getresponse()

    def json(self, path: str, body: Json | None = None) -> Json:
        return dict(json.load(self.request(path, body)))

    def resident_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1024

    def count(self, streams: int = 0, ended: int = 0) -> None:
        with self.lock:
            self.open_streams += streams
            self.ended += ended

    def follow(self, task: str) -> Events | None:
        """The id and name of each event, across lost connections. None if the task is unknown."""
        events: Events = []
        while not events or events[-1][1] not in LAST_EVENTS:
            if not self.is_up.wait(30):
                return None
            try:
                reply = self.request(f"/stream/{task}", after=events[-1][0] if events else 0)
                if reply.status != 200:
                    return None
                self.count(streams=1)
                try:
                    fields = {}
                    for line in reply:
                        name, _, value = line.decode().strip().partition(": ")
                        fields[name] = value
                        if line == b"\n" and "id" in fields:
                            events.append((int(fields.pop("id")), fields["event"]))
                finally:
                    self.count(streams=-1)
            except (OSError, http.client.HTTPException):
                time.sleep(0.05)
        self.count(ended=1)
        return events


def is_whole(events: Events | None) -> bool:
    return bool(events and [seq for seq, _ in events] == list(range(1, len(events) + 1)))


def measure(daemon: Daemon, model: Model, options: argparse.Namespace) -> bool:
    daemon.start()
    start = time.monotonic()
    bodies = ({"prompt": str(n), "workspace": str(n % WORKSPACES)} for n in range(options.tasks))
    ids = [daemon.json("/task", body)["id"] for body in bodies]
    print(f"queued {len(ids)} tasks in {time.monotonic() - start:.1f} s")

    pool = ThreadPoolExecutor(options.streams)
    streams = [pool.submit(daemon.follow, task) for task in ids]
    deadline = time.monotonic() + options.timeout

    def wait_until(holds: Callable[[], bool], sample: Callable[[], None] = lambda: None) -> None:
        while not holds():
            if time.monotonic() > deadline:
                sys.exit(f"FAIL: not finished in {options.timeout} s")
            sample()
            time.sleep(0.02)

    wait_until(lambda: daemon.open_streams >= min(options.streams, options.tasks))
    model.may_answer.set()
    start = time.monotonic()
    lives: list[list[float]] = [[], []]
    open_streams: list[int] = []

    def sample(life: list[float]) -> None:
        life.append(daemon.resident_mib())
        open_streams.append(daemon.open_streams)

    wait_until(lambda: daemon.ended >= options.tasks // 2, lambda: sample(lives[0]))
    daemon.kill()
    daemon.start()
    wait_until(lambda: all(stream.done() for stream in streams[::-1]), lambda: sample(lives[1]))
    seconds = time.monotonic() - start

    tasks = [daemon.json(f"/task/{task}") for task in ids]
    ran = Counter(
        int(n) for file in daemon.folder.glob("work/*/ran.txt") for n in file.read_text().split()
    )
    failed = [n for n, task in enumerate(tasks) if task.get("state") == "failed"]
    faults = {
        "lost": [
            n
            for n, task in enumerate(tasks)
            if n not in failed and (task.get("state") != "completed" or not ran[n])
        ],
        "run twice": [
            n
            for n, times in (ran | Counter(model.begun)).items()
            if times > 1 or tasks[n]["runs"] != 1
        ],
        "failed for another cause than the kill": [
            n for n in failed if "daemon stopped" not in tasks[n]["error"]
        ],
        "with a gap or a repeat in their stream": [
            n for n, stream in enumerate(streams) if not is_whole(stream.result())
        ],
    }
    for n in failed:
        daemon.json(f"/task/{ids[n]}/resume", {"prompt": "Finish."})
    wait_until(lambda: all(daemon.json(f"/task/{ids[n]}")["completed_at"] for n in failed))
    faults["not completed once resumed"] = [
        n for n in failed if daemon.json(f"/task/{ids[n]}")["state"] != "completed"
    ]

    print(
        f"ran them in {seconds:.1f} s ({options.tasks / seconds:.0f} a second) on {options.workers} workers"
    )
    print(f"streams open: median {statistics.median(open_streams):.0f}, most {max(open_streams)}")
    print(f"running at the kill, marked failed, then resumed: {len(failed)}")
    for kind, numbers in faults.items():
        print(f"tasks {kind}: {len(numbers)}", *numbers[:10])
    is_flat = True
    for name, life in zip(["before", "after"], lives, strict=True):
        fifths = [
            statistics.median(life[len(life) * n // 5 : len(life) * (n + 1) // 5]) for n in range(5)
        ]
        print(f"resident MiB {name} the kill, by fifths:", *(f"{mib:.1f}" for mib in fifths))
        is_flat &= fifths[4] <= fifths[1] * GROWTH_LIMIT
    return is_flat and not any(faults.values()) and len(failed) <= options.workers


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", nargs="?", default="target/release/tera-pilot")
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--timeout", type=int, default=600, help="seconds for the whole run")
    options = parser.parse_args()
    model = Model()
    server = MockModel(model)
    command = [
        str(Path(options.binary).resolve()),
        *f"daemon --port 0 --no-confirm --workers {options.workers} --max-queue {options.tasks}".split(),
        *f"--provider local --model mock --api-base {server.base_url}".split(),
    ]
    # The sandbox replaces /tmp.
    with server, tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for name in ["home", *(f"work/{n}" for n in range(WORKSPACES))]:
            Path(folder, name).mkdir(parents=True)
        daemon = Daemon(command, Path(folder))
        try:
            passed = measure(daemon, model, options)
        finally:
            daemon.kill()
    print("PASS" if passed else "FAIL")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
