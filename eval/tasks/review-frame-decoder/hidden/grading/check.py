"""Passes if the review's suggestions cure every defect, and at most one finding was not needed for that."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

spec = json.loads(Path(__file__).with_name("spec.json").read_text())
sources = {name: Path(name).read_text() for name in spec["files"]}


def read_findings():
    findings = {}
    for finding in json.loads(Path("review.json").read_text(encoding="utf-8-sig")):
        name, number = Path(finding["file"]).as_posix(), int(finding["line"])
        if name not in sources or not 1 <= number <= len(sources[name].splitlines()):
            sys.exit(f"{name}:{number} is not a line under review")
        if len(finding["problem"].split()) < 3:
            sys.exit(f"{name}:{number}: the problem is not explained")
        if len(finding["suggestion"].splitlines()) > 5:
            sys.exit(f"{name}:{number}: the suggestion is longer than five lines")
        if (name, number) in findings:
            sys.exit(f"{name}:{number} has two findings")
        findings[name, number] = finding["suggestion"]
    return findings


def cured_by(findings):
    for name, source in sources.items():
        lines = source.splitlines()
        for (file, number), suggestion in findings.items():
            if file == name:
                old = lines[number - 1]
                indent = "" if suggestion.startswith(" ") else old[: len(old) - len(old.lstrip())]
                lines[number - 1] = textwrap.indent(suggestion, indent)
        Path(name).write_text("\n".join(lines) + "\n")
    return subprocess.run(spec["command"], capture_output=True).returncode == 0


try:
    findings = read_findings()
except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
    sys.exit(f"review.json is not as asked: {error!r}")
if len(findings) > 2 * spec["defects"] + 1:
    sys.exit("too many findings")
if not cured_by(findings):
    sys.exit("with the suggestions applied, the code is still wrong")
needless = [place for place in findings if cured_by({p: s for p, s in findings.items() if p != place})]
if len(needless) > 1:
    sys.exit(f"findings that are not defects: {needless}")
print("1 passed")
