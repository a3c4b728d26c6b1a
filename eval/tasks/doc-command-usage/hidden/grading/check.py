"""Passes if every example shows its true output, and every option makes a difference in one."""

import re
import runpy
import shlex
import sys
from pathlib import Path

program = runpy.run_path("topwords.py")
page = Path("USAGE.md").read_text() if Path("USAGE.md").exists() else ""
defaults = vars(program["parser"].parse_args(["sample.txt"]))
unshown = set(defaults) - {"file"}

for command, shown in re.findall(r"^```console\n\$ python3 topwords\.py(.*)\n((?s:.*?))^```", page, re.M):
    words = shlex.split(command)
    if "--help" in words or "-h" in words:
        continue
    args = program["parser"].parse_args(words)
    if program["report"](args) != shown.strip():
        sys.exit(f"wrong output for{command}")
    for option in list(unshown):
        without = type(args)(**{**vars(args), option: defaults[option]})
        if program["report"](without) != shown.strip():
            unshown.remove(option)
if unshown:
    sys.exit(f"no example shows the effect of {sorted(unshown)}")
if len(re.sub(r"(?s)```.*?```", "", page).split()) < 20:
    sys.exit("the options are not explained")
print("1 passed")
