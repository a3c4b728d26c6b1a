def _bounds(part):
    first, _, last = part.partition("-")
    return int(first), int(last or first)


def expand(text):
    pages = set()
    for part in text.split(","):
        first, last = _bounds(part)
        if last < first:
            raise ValueError(f"backwards range: {part}")
        pages.update(range(first, last + 1))
    return sorted(pages)


def runs(pages):
    found = []
    for page in sorted(set(pages)):
        if found and found[-1][1] == page - 1:
            found[-1] = (found[-1][0], page)
        else:
            found.append((page, page))
    return found


def collapse(pages):
    if not pages:
        return "none"
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in runs(pages))
