"""Passes if the table has exactly the variables that the service reads, each with its true default."""

import re
import sys
from pathlib import Path

DEFAULTS = {
    "LOG_LEVEL": "warn",
    "PORT": "8080",
    "RELAY_ATTEMPTS": "5",
    "RELAY_MAX_BODY": "65536",
    "RELAY_RETRY_DELAY": "30",
    "RELAY_SPOOL_DIR": "required",
}

page = Path("CONFIGURATION.md")
lines = [line.strip() for line in page.read_text().splitlines()] if page.exists() else []
rows = [[cell.strip(" `*\"") for cell in re.split(r"(?<!\\)\|", line.strip("|"))] for line in lines if line.count("|") >= 2][2:]
if sorted(row[0] for row in rows) != sorted(DEFAULTS):
    sys.exit("the table does not list exactly the variables that are read")
for name, default, *purpose in rows:
    if default.lower() != DEFAULTS[name]:
        sys.exit(f"{name}: wrong default")
    if len(" ".join(purpose).split()) < 2:
        sys.exit(f"{name}: no purpose")
if len({row[2] for row in rows}) < len(rows):
    sys.exit("two variables have the same purpose")
print("1 passed")
