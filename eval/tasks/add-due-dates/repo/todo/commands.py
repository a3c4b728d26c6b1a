from .display import listing
from .item import Item


def add(items, args, today):
    number = max((item.number for item in items), default=0) + 1
    items.append(Item(number, args.title))
    return f"Added {number}."


def done(items, args, today):
    for item in items:
        if item.number == args.number:
            item.done = True
            return f"Finished {item.number} on {today}."
    return f"No item {args.number}."


def show(items, args, today):
    return listing(items)
