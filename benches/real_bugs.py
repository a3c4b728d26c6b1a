#!/usr/bin/env python3
"""Measures work on real bugs. bug_tasks.py says what a task is, and makes their list.

    TERA_PILOT_BIN=PATH real_bugs.py locate [--split SPLIT] [--made N] [NAME ...]
    TERA_PILOT_BIN=PATH real_bugs.py solve --model MODEL [--agents A,B] [--split SPLIT] [NAME ...]

`locate` needs no model: a server that gives no answer records what a guided turn asks. A fault is
found if one of the first four requests, of at most 8 kB each, holds a line that the fix changes.
`--made N` puts N one-line faults into each package's latest fixed release, in place of its bugs.
`locate` then also lets the engine try small changes, and counts the faults that it mends alone.

`solve` gives each task whose fix lies in one function to Tera Pilot, to pi and to the `direct`
driver, for five minutes each, through `tera-pilot eval`. The model is Ollama's. pi is in PEERS_DIR.

A NAME is a package, a registry or PACKAGE@OLD. Packages are fetched as by real_fixes.py.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from bug_tasks import State, Task, tasks
from real_fixes import SCRATCH, SOURCE, TEST_FILE, lay_out, mixed

WORK = SCRATCH / "real-bugs"
PROMPT = "Make the tests pass."
REQUESTS, REQUEST_BYTES, SECONDS = 4, 8000, 300
SWAPS = [
    (" === ", " !== "),
    (" !== ", " === "),
    (" == ", " != "),
    (" < ", " >= "),
    (" > ", " <= "),
    (" + 1", " - 1"),
    (" - 1", " + 1"),
    (" += ", " -= "),
    (" and ", " or "),
    (" && ", " || "),
    ("if not ", "if "),
    (" is None", " is not None"),
]
MAX_TRIES = 8
asked: list[str] = []


class Silent(BaseHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass

    def reply(self, kind: str, body: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self) -> None:
        if self.path != "/v1/models":
            return self.send_error(404)
        self.reply("application/json", '{"data": [{"id": "m", "max_model_len": 32000}]}')

    def do_POST(self) -> None:
        if not self.path.endswith("/completions"):
            return self.send_error(404)
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        texts = [it["content"] for it in request["messages"][1:] if "tools" not in request]
        asked.append("\n".join(texts))
        choice = {"delta": {"content": "No."}, "finish_reason": "stop"}
        self.reply("text/event-stream", f"data: {json.dumps({'choices': [choice]})}\n\n")


def real(chosen: list[Task]) -> Iterator[tuple[Task, State]]:
    for task in chosen:
        yield task, mixed(task.state(task.old), task.state(task.new))


def made(chosen: list[Task], each: int, seed: int) -> Iterator[tuple[Task, State]]:
    """One operator changed, so that the package's own tests fail."""
    for task in {task.name: task for task in chosen}.values():
        sound, swaps, left = task.state(task.new), [], each
        for path in sorted(sound):
            if SOURCE.search(path) and not TEST_FILE.search(path):
                for at, line in enumerate(sound[path].decode(errors="replace").split("\n")):
                    is_code = line[:1].isspace() and not re.match(r"\s*(#|//|\*|>>>)", line)
                    swaps += [(path, at, *it) for it in SWAPS if is_code and it[0] in line][:1]
        random.Random(seed).shuffle(swaps)
        task.prepare(WORK / "project")
        for path, at, old, new in swaps[: each * MAX_TRIES]:
            lines = sound[path].split(b"\n")
            lines[at] = lines[at].replace(old.encode(), new.encode(), 1)
            lay_out(state := sound | {path: b"\n".join(lines)}, WORK / "project")
            if left and task.status(WORK / "project", seconds=20) not in (0, 124):
                left -= 1
                yield replace(task, faults=[(path, at, at + 1)]), state


def marks(task: Task, state: State) -> Iterator[set[str]]:
    """For each line that the fix changes or adds to, lines that together occur only there."""
    for path, start, end in task.faults:
        lines = [line.strip() for line in state[path].decode().split("\n")]
        is_code = [bool(re.match(r"[^#/*].*\w|\w", line)) for line in lines]
        places = [at for at in range(start, end) if is_code[at]]
        if not places:
            places = [at for at in range(start) if is_code[at]][-1:]
            places += [at for at in range(end, len(lines)) if is_code[at]][:1]
        for at in places:
            near = sorted(
                (it for it in range(len(lines)) if is_code[it]), key=lambda it: abs(it - at)
            )
            yield {lines[at], next(lines[it] for it in near if lines.count(lines[it]) == 1)}


def locate(cases: Iterator[tuple[Task, State]], shows: bool, requests: int) -> None:
    server = HTTPServer(("127.0.0.1", 0), Silent)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    ranks: dict[str, list[int]] = {}
    mended = exact = 0
    for task, state in cases:
        task.prepare(project := WORK / "project")
        lay_out(state, project)
        asked.clear()
        words = [os.environ["TERA_PILOT_BIN"], "run", PROMPT, "--test", task.test, "--guided", "on"]
        words += ["--provider", "local", "--api-base", f"http://127.0.0.1:{server.server_port}/v1"]
        words += ["--model", "m", "--max-iterations", str(requests), "--timeout", str(SECONDS)]
        env, path = task.environment(), task.faults[0][0]
        if not subprocess.run(
            words, cwd=project, env=env, capture_output=True, input=b""
        ).returncode:
            mended += 1
            exact += (project / path).read_bytes() == task.state(task.new)[path]
        del asked[REQUESTS:]
        shown = [{line.strip() for line in text.split("\n")} for text in asked]
        holds = [
            len(text.encode()) <= REQUEST_BYTES and any(it <= lines for it in marks(task, state))
            for text, lines in zip(asked, shown, strict=True)
        ]
        rank = holds.index(True) + 1 if True in holds else 0
        ranks.setdefault(task.registry, []).append(rank)
        if task.split != "held_out":
            path, line, _ = task.faults[0]
            sizes = [len(text) for text in asked]
            print(
                f"{task.name}@{task.old} {path}:{line + 1}: {rank or 'not found'} {sizes}",
                flush=True,
            )
            if shows:
                print(*asked, sep="\n" + "=" * 80 + "\n")
    ranks["all"] = [rank for own in ranks.values() for rank in own]
    for name, own in ranks.items():
        print(f"{name}: found {sum(map(bool, own))} of {len(own)}, {own.count(1)} at once")
    print(f"mended with no answer: {mended}, and {exact} of those as the release has it")


def export(task: Task, state: State, folder: Path) -> None:
    """As a task of `tera-pilot eval`."""
    task.prepare(folder / "repo")
    lay_out(state, folder / "repo")
    lay_out(
        {path: it for path, it in task.state(task.new).items() if it != state.get(path)},
        folder / "gold",
    )
    description = {"id": folder.name, "name": f"{task.name} {task.old}", "category": "bug_fix"}
    more = {"prompt": PROMPT, "test_command": ["sh", "-c", task.test], "baseline_status": "failing"}
    (folder / "task.json").write_text(json.dumps(description | more))


def solve(cases: Iterator[tuple[Task, State]], given: argparse.Namespace) -> None:
    shutil.rmtree(WORK / "tasks", ignore_errors=True)
    env: dict[str, str] = {}
    for task, state in cases:
        name = re.sub(r"\W", "-", f"{task.name}-{task.old}-{task.faults[0][1]}")
        export(task, state, WORK / "tasks" / name)
        env = task.environment() if task.registry == "go" or not env else env
    url, model = f"http://localhost:{given.port}", given.model
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "none"}
    models = {
        "providers": {"ollama": provider | {"models": [{"id": model, "contextWindow": 8192}]}}
    }
    lay_out({".pi/agent/models.json": json.dumps(models).encode()}, WORK / "pi-home")
    pi = Path(os.environ.get("PEERS_DIR", "")).resolve() / "pi"
    command = (
        f"env PI_OFFLINE=1 {pi}/node_modules/.bin/pi --provider ollama --model {model} --print"
    )
    flags = {
        "tera-pilot": ["--api-base", url],
        "direct": ["--api-base", url, "--driver", "direct"],
        "pi": [
            *("--agent-command", command + " {prompt}", "--agent-home", str(WORK / "pi-home")),
            *("--agent-read", str(pi), "--allow-host", f"localhost:{given.port}"),
        ],
    }
    for agent in given.agents.split(","):
        program, out = [os.environ["TERA_PILOT_BIN"], "eval"], str(WORK / "results" / agent)
        shutil.rmtree(out, ignore_errors=True)
        run = ["run", "--dir", str(WORK / "tasks"), "--out", out, "--timeout", str(given.seconds)]
        run += ["--provider", "ollama", "--model", model, *flags[agent]]
        subprocess.run([*program, *run, *["--verbose"] * given.show], env=env)
        subprocess.run([*program, "report", "--dir", out], env=env)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["locate", "solve"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--split", choices=["tuning", "read", "held_out"], default="tuning")
    parser.add_argument("--made", type=int, default=0)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--show", action="store_true", help="print the requests or the replies")
    parser.add_argument("--model", default="smollm3")
    parser.add_argument("--port", type=int, default=11434)
    parser.add_argument("--agents", default="tera-pilot,pi,direct")
    parser.add_argument("--seconds", type=int, default=SECONDS)
    given = parser.parse_intermixed_args()
    chosen = [
        task
        for task in tasks()
        if task.split == given.split
        and (
            not given.names
            or {task.name, task.registry, f"{task.name}@{task.old}"} & {*given.names}
        )
        and (task.one_function or given.mode == "locate" or given.made)
    ]
    if not chosen:
        parser.error("no task of that split has such a name")
    cases = made(chosen, given.made, given.seed) if given.made else real(chosen)
    if given.mode == "locate":
        locate(cases, given.show, REQUESTS + bool(given.made))
    else:
        solve(cases, given)


if __name__ == "__main__":
    main()
