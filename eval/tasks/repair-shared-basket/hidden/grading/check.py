"""Passes if each repaired test passes alone, and fails once the fault that it guards against is planted."""

import json
import subprocess
import sys
from pathlib import Path

spec = json.loads(Path(__file__).with_name("mutants.json").read_text())


def passes(*only, change=None):
    if change is None:
        return subprocess.run(spec["command"] + list(only), capture_output=True).returncode == 0
    path = Path(change["file"])
    original = path.read_text()
    if original.count(change["from"]) != 1:
        sys.exit(f"{path} is not the task's own")
    path.write_text(original.replace(change["from"], change["to"]))
    try:
        return passes(*only)
    finally:
        path.write_text(original)


if not passes():
    sys.exit("the tests fail")
if not passes(change=spec["harmless"]):
    sys.exit("the tests fail after a change that should not affect them")
for name, mutant in spec["mutants"].items():
    only = spec["select"].format(name)
    if not passes(only):
        sys.exit(f"{name}: fails when run alone")
    if passes(only, change=mutant):
        sys.exit(f"{name}: is missing, or no longer notices a fault in {mutant['file']}")
print("1 passed")
