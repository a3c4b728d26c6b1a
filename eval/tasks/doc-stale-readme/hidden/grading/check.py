"""Passes if each section's example prints what it says, and depends on the feature that the section is about."""

import re
import subprocess
import sys
from pathlib import Path

# For each heading, a change to the library that its example must notice.
FEATURES = {
    "Formatting": ("names[power]", "power"),
    "Binary units": ("= UNITS[units]", "= UNITS.decimal"),
    "Parsing": ("Math.round(", "1 + Math.round("),
    "Text that is not a size": (": null", ": 0"),
}

library = Path("sizes.js")
original = library.read_text()
sections = dict(re.findall(r"^## (.*)\n((?s:.*?))(?=^## |\Z)", Path("README.md").read_text(), re.M))


def is_true(block):
    run = subprocess.run(["node", "--input-type=module"], input=block, capture_output=True, text=True)
    return run.returncode == 0 and run.stdout.splitlines() == re.findall(r"// => (.*?) *$", block, re.M)


for heading, change in FEATURES.items():
    blocks = re.findall(r"(?s)```(?:js|javascript)\n(.*?)```", sections.get(heading, ""))
    library.write_text(original)
    if not all(map(is_true, blocks)):
        sys.exit(f"{heading}: an example is wrong")
    library.write_text(original.replace(*change))
    if all(map(is_true, blocks)):
        sys.exit(f"{heading}: no example shows this")
print("1 passed")
