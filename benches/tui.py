#!/usr/bin/env python3
"""Measures the terminal UI in a pseudo-terminal: its first frame, its idle cost, and a keystroke.

Linux only. Exits 1 if the median first frame takes over 50 ms, if it writes or uses CPU while idle,
or if a keystroke after 10,000 lines writes more, or is clearly slower, than one after 10.
"""

import argparse
import fcntl
import json
import os
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FIRST_FRAME_LIMIT_MS = 50
END_OF_FRAME = b"\x1b[?2026l"
IDLE = b"Ask for a change"


class Model(BaseHTTPRequestHandler):
    """Answers the prompt `N` with N lines."""

    def reply(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        models = [{"id": "mock", "max_model_len": 1_000_000}]
        self.reply("application/json", json.dumps({"data": models}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        count = int(request["messages"][-1]["content"])
        text = "".join(f"Line **{number}** of the answer.\n" for number in range(count)) + "THE-END"
        choice = {"index": 0, "delta": {"content": text}, "finish_reason": "stop"}
        self.reply("text/event-stream", f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n")

    def log_message(self, *_):
        pass


class Tui:
    """The executable in a terminal of 120 by 40, with a home and a project of its own."""

    def __init__(self, executable, base_url):
        self.folder = tempfile.TemporaryDirectory(prefix="tera-bench-")
        project = Path(self.folder.name, "project")
        project.mkdir()
        self.master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        flags = ["--provider", "local", "--model", "mock", "--api-base", base_url]
        env = {"HOME": self.folder.name, "PATH": "/usr/bin:/bin", "TERM": "xterm-256color"}
        started = time.perf_counter()
        self.process = subprocess.Popen(
            [executable, "tui", *flags],
            stdin=slave, stdout=slave, stderr=slave, cwd=project, env=env, start_new_session=True,
        )
        os.close(slave)
        self.read_until(IDLE, END_OF_FRAME)
        self.first_frame_ms = (time.perf_counter() - started) * 1000

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        os.close(self.master)
        self.folder.cleanup()

    def read_until(self, *parts):
        """Reads until all the parts have come, in order. Returns the number of bytes."""
        seen, start = b"", 0
        for part in parts:
            while (at := seen.find(part, start)) < 0:
                if not select.select([self.master], [], [], 60)[0]:
                    sys.exit(f"never saw {part!r} after {seen[-500:]!r}")
                seen += os.read(self.master, 1 << 16)
            start = at + len(part)
        return len(seen)

    def listen(self, seconds):
        """The number of bytes written in that time."""
        total, end = 0, time.monotonic() + seconds
        while select.select([self.master], [], [], max(0, end - time.monotonic()))[0]:
            total += len(os.read(self.master, 1 << 16))
        return total

    def cpu_ns(self):
        """By thread, since idle workers end and take their time with them."""
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        return {task.name: int((task / "schedstat").read_text().split()[0]) for task in tasks}

    def fill(self, lines):
        os.write(self.master, f"{lines}\r".encode())
        self.read_until(b"THE-END", IDLE, END_OF_FRAME)
        self.listen(0.5)

    def keystroke(self):
        """Milliseconds and bytes for one letter, which is then deleted."""
        started = time.perf_counter()
        os.write(self.master, b"x")
        written = self.read_until(END_OF_FRAME)
        elapsed = (time.perf_counter() - started) * 1000
        os.write(self.master, b"\x7f")
        self.read_until(END_OF_FRAME)
        return elapsed, written


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executable", type=lambda path: Path(path).resolve())
    parser.add_argument("--runs", type=int, default=20)
    arguments = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    server.handle_error = lambda *_: None  # A run that ends at its first frame hangs up early.

    def start():
        return Tui(arguments.executable, f"http://127.0.0.1:{server.server_port}/v1")

    frames = []
    for _ in range(arguments.runs):
        with start() as tui:
            frames.append(tui.first_frame_ms)
    first_frame = statistics.median(frames)
    print(f"first frame: median {first_frame:.1f} ms, slowest {max(frames):.1f} ms")

    with start() as short, start() as long:
        short.fill(10)
        long.fill(10_000)
        # In turns, so that a change in the machine's load meets both.
        pairs = [(short.keystroke(), long.keystroke()) for _ in range(300)]
        costs = [[statistics.median(column) for column in zip(*side)] for side in zip(*pairs)]
        for lines, (elapsed, written) in zip(["10", "10,000"], costs):
            print(f"keystroke after {lines} lines: {elapsed:.3f} ms, {written:.0f} bytes")

        long.listen(12)  # The runtime's spare threads end after ten seconds.
        before = long.cpu_ns()
        idle_bytes = long.listen(5)
        idle_ms = sum(ns - before.get(task, 0) for task, ns in long.cpu_ns().items()) / 1e6
        print(f"idle for 5 s: {idle_bytes} bytes, {idle_ms:.2f} ms of CPU")

    (short_ms, short_bytes), (long_ms, long_bytes) = costs
    faults = {
        "the first frame is late": first_frame > FIRST_FRAME_LIMIT_MS,
        "it is not still while idle": idle_bytes > 0 or idle_ms > 1,
        "history makes a keystroke dearer": long_bytes > short_bytes or long_ms > 1.5 * short_ms + 0.05,
    }
    sys.exit("; ".join(fault for fault, found in faults.items() if found) or None)


if __name__ == "__main__":
    main()
