import sys
from datetime import date
from pathlib import Path

from .cli import run

print(run(sys.argv[1:], Path("todo.json"), date.today()))
