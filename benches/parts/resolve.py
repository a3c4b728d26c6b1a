"""resolve.py ROOT PATH...: prints the nanoseconds that Python takes to check one path."""

import statistics
import sys
import timeit
from pathlib import Path

# Parsing the paths and resolving the root are left out of the time, which favours Python.
root, *paths = map(Path, sys.argv[1:])


def check_all() -> list[bool]:
    return [path.resolve().is_relative_to(root) for path in paths]


if check_all() != [number < len(paths) / 2 for number in range(len(paths))]:
    sys.exit(f"wrong answers: {check_all()}")
print(statistics.median(timeit.repeat(check_all, number=500, repeat=21)) * 1e9 / 500 / len(paths))
