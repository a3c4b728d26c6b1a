"""A plugin for pytest that collects only the files of some tests, and may run only those tests."""

from __future__ import annotations

import json
import os
from typing import Any

with open(os.path.join(os.path.dirname(__file__), "focus.json"), encoding="utf-8") as file:
    FOCUS = json.load(file)


def pytest_configure(config: Any) -> None:
    # A test may start pytest on another project, which lacks these files.
    files = sorted({name.split("::")[0] for name in FOCUS["names"]})
    config.is_focused = all(map(os.path.isfile, files))
    if config.is_focused:
        config.args = files


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    if config.is_focused and not FOCUS["has_neighbours"]:
        names = [config.cwd_relative_nodeid(item.nodeid) for item in items]
        # The name of a case may be cut short, or hold an address that differs in each run.
        vague = {name.split("[")[0] for name in set(FOCUS["names"]) - set(names)}
        wanted = {*FOCUS["names"], *(name for name in names if name.split("[")[0] in vague)}
        items[:] = [item for at, item in enumerate(items) if names[at] in wanted]
