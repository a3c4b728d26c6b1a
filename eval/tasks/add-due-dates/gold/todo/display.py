def line(item):
    due = f" (due {item.due})" if item.due else ""
    return f"{item.number}. [{'x' if item.done else ' '}] {item.title}{due}"


def listing(items):
    return "\n".join(map(line, items)) or "Nothing to do."
