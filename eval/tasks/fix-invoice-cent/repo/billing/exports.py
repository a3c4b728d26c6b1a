import csv
import io

from . import fields
from .lines import Line

COLUMNS = [("item", fields.text), ("qty", fields.count), ("price", fields.amount), ("tax", fields.text)]


def read_lines(export):
    rows = csv.DictReader(io.StringIO(export))
    return [Line(*(convert(row[name]) for name, convert in COLUMNS)) for row in rows]
