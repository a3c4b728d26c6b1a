"""Passes if the code is unchanged, and its examples pass but notice a fault in each result and each error."""

import re
import subprocess
import sys
from pathlib import Path

FAULTS = {
    "the result of parse": ("    Ok([red, green, blue])", "    Ok([!red, green, blue])"),
    "NoHash": (".ok_or(Error::NoHash)", ".ok_or(Error::NotSixDigits)"),
    "NotSixDigits": (".ok_or(Error::NotSixDigits)", ".ok_or(Error::NoHash)"),
    "the result of to_hex": ('format!("#{red', 'format!("?{red'),
}

library = Path("src/lib.rs")
source = library.read_text()


def code(text):
    return [line.strip() for line in text.splitlines() if line.strip() and not line.strip().startswith("//")]


def examples_hold(text):
    library.write_text(text)
    return subprocess.run(["cargo", "test", "--offline", "--doc"], capture_output=True).returncode == 0


if code(source) != code(Path(__file__).with_name("original.txt").read_text()):
    sys.exit("the code was changed")
for name in ("parse", "to_hex"):
    comment = re.search(rf"((?:///.*\n)*)pub fn {name}\b", source)[1]
    if "```" not in comment or len(comment.split("```")[0].replace("///", "").split()) < 3:
        sys.exit(f"{name}: needs a description and an example")
if not examples_hold(source):
    sys.exit("an example is wrong")
for subject, fault in FAULTS.items():
    if examples_hold(source.replace(*fault)):
        sys.exit(f"no example asserts {subject}")
print("1 passed")
