#!/usr/bin/env python3
"""Measures the terminal UI in a pseudo-terminal: its first frame, its idle cost, and a keystroke.

Linux only. Exits 1 if the median first frame takes over 50 ms, if it writes or uses CPU while idle,
or if a keystroke after 10,000 lines writes more, or is clearly slower, than one after 10.
"""

import argparse
import fcntl
import os
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

sys.path.insert(0, str(Path(__file__).with_name("peers")))
from mock_model import MockModel, Request, Turn

FIRST_FRAME_LIMIT_MS = 50
END_OF_FRAME = b"\x1b[?2026l"
IDLE = b"Ask for a change"


def lines_asked_for(request: Request) -> Turn:
    """Answers the prompt `N` with N lines."""
    count = int(request.items[-1]["content"])
    return Turn("".join(f"Line **{n}** of the answer.\n" for n in range(count)) + "THE-END")


class Tui:
    """The executable in a terminal of 120 by 40, with a home and a project of its own."""

    def __init__(self, executable: Path, base_url: str) -> None:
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
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=project,
            env=env,
            start_new_session=True,
        )
        os.close(slave)
        self.read_until(IDLE, END_OF_FRAME)
        self.first_frame_ms = (time.perf_counter() - started) * 1000

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()
        os.close(self.master)
        self.folder.cleanup()

    def read_until(self, *parts: bytes) -> int:
        """Reads until all the parts have come, in order. Returns the number of bytes."""
        seen, start = b"", 0
        for part in parts:
            while (at := seen.find(part, start)) < 0:
                if not select.select([self.master], [], [], 60)[0]:
                    sys.exit(f"never saw {part!r} after {seen[-500:]!r}")
                seen += os.read(self.master, 1 << 16)
            start = at + len(part)
        return len(seen)

    def listen(self, seconds: float) -> int:
        """The number of bytes written in that time."""
        total, end = 0, time.monotonic() + seconds
        while select.select([self.master], [], [], max(0, end - time.monotonic()))[0]:
            total += len(os.read(self.master, 1 << 16))
        return total

    def cpu_ns(self) -> dict[str, int]:
        """By thread, since idle workers end and take their time with them."""
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        return {task.name: int((task / "schedstat").read_text().split()[0]) for task in tasks}

    def fill(self, lines: int) -> None:
        os.write(self.master, f"{lines}\r".encode())
        self.read_until(b"THE-END", IDLE, END_OF_FRAME)
        self.listen(0.5)

    def keystroke(self) -> tuple[float, int]:
        """Milliseconds and bytes for one letter, which is then deleted."""
        started = time.perf_counter()
        os.write(self.master, b"x")
        written = self.read_until(END_OF_FRAME)
        elapsed = (time.perf_counter() - started) * 1000
        os.write(self.master, b"\x7f")
        self.read_until(END_OF_FRAME)
        return elapsed, written


def measure(start: Callable[[], Tui], runs: int) -> list[str]:
    """Prints the figures, and gives the targets that were missed."""
    frames = []
    for _ in range(runs):
        with start() as tui:
            frames.append(tui.first_frame_ms)
    first_frame = statistics.median(frames)
    print(f"first frame: median {first_frame:.1f} ms, slowest {max(frames):.1f} ms")

    with start() as short, start() as long:
        short.fill(10)
        long.fill(10_000)
        # In turns, so that a change in the machine's load meets both.
        pairs = [(short.keystroke(), long.keystroke()) for _ in range(300)]
        costs = [
            [statistics.median(column) for column in zip(*side, strict=True)]
            for side in zip(*pairs, strict=True)
        ]
        for lines, (elapsed, written) in zip(["10", "10,000"], costs, strict=True):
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
        "history makes a keystroke dearer": long_bytes > short_bytes
        or long_ms > 1.5 * short_ms + 0.05,
    }
    return [fault for fault, found in faults.items() if found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executable", type=lambda path: Path(path).resolve())
    parser.add_argument("--runs", type=int, default=20)
    arguments = parser.parse_args()
    with MockModel(lines_asked_for) as model:
        faults = measure(lambda: Tui(arguments.executable, model.base_url), arguments.runs)
    sys.exit("; ".join(faults) or None)


if __name__ == "__main__":
    main()
