import json
from datetime import date

from .item import Item


def load(path):
    if not path.exists():
        return []
    return [
        Item(row["n"], row["title"], row["done"], date.fromisoformat(row["due"]) if row.get("due") else None)
        for row in json.loads(path.read_text())
    ]


def save(path, items):
    rows = [{"n": item.number, "title": item.title, "done": item.done, "due": item.due} for item in items]
    path.write_text(json.dumps(rows, default=date.isoformat))
