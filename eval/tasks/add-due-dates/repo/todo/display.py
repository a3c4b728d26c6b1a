def line(item):
    return f"{item.number}. [{'x' if item.done else ' '}] {item.title}"


def listing(items):
    return "\n".join(map(line, items)) or "Nothing to do."
