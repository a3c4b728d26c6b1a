import json

from .item import Item


def load(path):
    if not path.exists():
        return []
    return [Item(row["n"], row["title"], row["done"]) for row in json.loads(path.read_text())]


def save(path, items):
    rows = [{"n": item.number, "title": item.title, "done": item.done} for item in items]
    path.write_text(json.dumps(rows))
