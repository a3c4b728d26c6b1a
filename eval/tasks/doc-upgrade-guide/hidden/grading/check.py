"""Passes if each pair of scripts behaves as the guide says, and each breaking change has a pair."""

import re
import subprocess
import sys
from pathlib import Path

# For each changed function: code that makes that change alone to v1, and code that spoils the function in v2.
CHANGES = {
    "winner": ("del tally.winner", "tally.winners = None"),
    "read_ballots": ("tally.read_ballots.__defaults__ = ('\\n',)", "tally.read_ballots = None"),
    "shares": ("old = tally.shares; tally.shares = lambda ballots, *, digits=0: old(ballots, digits)", "tally.shares = None"),
}


def output(version, script, change="pass"):
    setup = f"import sys; sys.path.insert(0, {version!r}); import tally\n{change}\nexec({script!r}, {{'__name__': '__main__'}})"
    run = subprocess.run([sys.executable, "-IB", "-c", setup], capture_output=True, text=True)
    return run.stdout if run.returncode == 0 else None


page = Path("UPGRADING.md").read_text() if Path("UPGRADING.md").exists() else ""
uncovered = set(CHANGES)
for section in re.split(r"^## ", page, flags=re.M)[1:]:
    heading, _, body = section.partition("\n")
    scripts = re.findall(r"(?s)```python\n(.*?)```", body)
    if not scripts:
        continue
    if len(scripts) != 2 or len(re.sub(r"(?s)```.*?```", "", body).split()) < 4:
        sys.exit(f"{heading}: needs an explanation and two scripts")
    before, after = scripts
    expected = output("v1", before)
    if not expected or output("v2", before) == expected or output("v2", after) != expected:
        sys.exit(f"{heading}: the scripts do not behave as asked")
    for name, (in_v1, in_v2) in CHANGES.items():
        if output("v1", before, in_v1) != expected and output("v2", after, in_v2) != expected:
            uncovered.discard(name)
if uncovered:
    sys.exit(f"no section shows how to upgrade {sorted(uncovered)}")
print("1 passed")
