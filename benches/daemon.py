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
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

WORKSPACES = 8
# From the second fifth of a process's tasks to the last fifth.
GROWTH_LIMIT = 1.10
LAST_EVENTS = {"completed", "cancelled", "error"}


class Model(BaseHTTPRequestHandler):
    """Answers the prompt `N` with a command that records N, and then says that it is done."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    may_answer = threading.Event()
    begun = []

    def reply(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        self.reply("application/json", json.dumps({"data": [{"id": "mock", "max_model_len": 128_000}]}))

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        self.may_answer.wait()
        delta = {"content": "Done."}
        if messages[-1]["content"].isdigit():
            self.begun.append(int(messages[-1]["content"]))
            arguments = json.dumps({"command": f"echo {messages[-1]['content']} >> ran.txt"})
            call = {"index": 0, "id": "call", "function": {"name": "execute_command", "arguments": arguments}}
            delta = {"tool_calls": [call]}
        chunk = json.dumps({"choices": [{"delta": delta, "finish_reason": "stop"}]})
        self.reply("text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n")

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    def handle_error(self, *_):
        """The kill cuts requests off."""


class Daemon:
    def __init__(self, command, folder):
        self.command, self.folder, self.token = command, folder, secrets.token_hex(16)
        self.is_up, self.lock = threading.Event(), threading.Lock()
        self.open_streams = self.ended = 0

    def start(self):
        env = {"HOME": str(self.folder / "home"), "PATH": os.environ["PATH"], "TERA_PILOT_TOKEN": self.token}
        self.process = subprocess.Popen(self.command, cwd=self.folder / "work", env=env, stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline().rsplit(b":", 1)[1])
        self.is_up.set()

    def kill(self):
        self.is_up.clear()
        self.process.kill()
        self.process.wait()

    def request(self, path, body=None, headers=()):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        headers = {"Authorization": f"Bearer {self.token}", "Connection": "close", **dict(headers)}
        connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
        return connection.getresponse()

    def json(self, path, body=None):
        return json.load(self.request(path, body))

    def resident_mib(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1024

    def count(self, streams=0, ended=0):
        with self.lock:
            self.open_streams += streams
            self.ended += ended

    def follow(self, task):
        """The id and name of each event, across lost connections. None if the task is unknown."""
        events = []
        while not events or events[-1][1] not in LAST_EVENTS:
            if not self.is_up.wait(30):
                return None
            try:
                reply = self.request(f"/stream/{task}", headers={"Last-Event-ID": events[-1][0] if events else 0})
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


def measure(daemon, options):
    daemon.start()
    start = time.monotonic()
    submit = lambda n: daemon.json("/task", {"prompt": str(n), "workspace": str(n % WORKSPACES)})["id"]
    ids = [submit(n) for n in range(options.tasks)]
    print(f"queued {len(ids)} tasks in {time.monotonic() - start:.1f} s")

    pool = ThreadPoolExecutor(options.streams)
    streams = [pool.submit(daemon.follow, task) for task in ids]
    deadline = time.monotonic() + options.timeout

    def wait_until(holds, sample=lambda: None):
        while not holds():
            if time.monotonic() > deadline:
                sys.exit(f"FAIL: not finished in {options.timeout} s")
            sample()
            time.sleep(0.02)

    wait_until(lambda: daemon.open_streams >= min(options.streams, options.tasks))
    Model.may_answer.set()
    start, lives, open_streams = time.monotonic(), [[], []], []

    def sampler(life):
        return lambda: (life.append(daemon.resident_mib()), open_streams.append(daemon.open_streams))

    wait_until(lambda: daemon.ended >= options.tasks // 2, sampler(lives[0]))
    daemon.kill()
    daemon.start()
    wait_until(lambda: all(stream.done() for stream in streams[::-1]), sampler(lives[1]))
    seconds = time.monotonic() - start

    tasks = [daemon.json(f"/task/{task}") for task in ids]
    ran = Counter(int(n) for file in daemon.folder.glob("work/*/ran.txt") for n in file.read_text().split())
    failed = [n for n, task in enumerate(tasks) if task.get("state") == "failed"]
    is_whole = lambda events: events and [seq for seq, _ in events] == list(range(1, len(events) + 1))
    faults = {
        "lost": [n for n, task in enumerate(tasks) if n not in failed and (task.get("state") != "completed" or not ran[n])],
        "run twice": [n for n, times in (ran | Counter(Model.begun)).items() if times > 1 or tasks[n]["runs"] != 1],
        "failed for another cause than the kill": [n for n in failed if "daemon stopped" not in tasks[n]["error"]],
        "with a gap or a repeat in their stream": [n for n, stream in enumerate(streams) if not is_whole(stream.result())],
    }
    for n in failed:
        daemon.json(f"/task/{ids[n]}/resume", {"prompt": "Finish."})
    wait_until(lambda: all(daemon.json(f"/task/{ids[n]}")["completed_at"] for n in failed))
    faults["not completed once resumed"] = [n for n in failed if daemon.json(f"/task/{ids[n]}")["state"] != "completed"]

    print(f"ran them in {seconds:.1f} s ({options.tasks / seconds:.0f} a second) on {options.workers} workers")
    print(f"streams open: median {statistics.median(open_streams):.0f}, most {max(open_streams)}")
    print(f"running at the kill, marked failed, then resumed: {len(failed)}")
    for kind, numbers in faults.items():
        print(f"tasks {kind}: {len(numbers)}", *numbers[:10])
    is_flat = True
    for name, life in zip(["before", "after"], lives):
        fifths = [statistics.median(life[len(life) * n // 5 : len(life) * (n + 1) // 5]) for n in range(5)]
        print(f"resident MiB {name} the kill, by fifths:", *(f"{mib:.1f}" for mib in fifths))
        is_flat &= fifths[4] <= fifths[1] * GROWTH_LIMIT
    return is_flat and not any(faults.values()) and len(failed) <= options.workers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", nargs="?", default="target/release/tera-pilot")
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--timeout", type=int, default=600, help="seconds for the whole run")
    options = parser.parse_args()
    model = ModelServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    command = [
        str(Path(options.binary).resolve()),
        *f"daemon --port 0 --no-confirm --workers {options.workers} --max-queue {options.tasks}".split(),
        *f"--provider local --model mock --api-base http://127.0.0.1:{model.server_port}/v1".split(),
    ]
    # The sandbox replaces /tmp.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for name in ["home", *(f"work/{n}" for n in range(WORKSPACES))]:
            Path(folder, name).mkdir(parents=True)
        daemon = Daemon(command, Path(folder))
        try:
            passed = measure(daemon, options)
        finally:
            daemon.kill()
    print("PASS" if passed else "FAIL")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
