def _bounds(part):
    first, _, last = part.partition("-")
    return int(first), int(last or first)


def expand(text):
    """Return the sorted page numbers that a list of ranges names.

    >>> expand("5,1-3")
    [1, 2, 3, 5]
    >>> expand("4-2")
    Traceback (most recent call last):
    ValueError: backwards range: 4-2
    """
    pages = set()
    for part in text.split(","):
        first, last = _bounds(part)
        if last < first:
            raise ValueError(f"backwards range: {part}")
        pages.update(range(first, last + 1))
    return sorted(pages)


def runs(pages):
    """Group pages into (first, last) pairs of consecutive numbers.

    >>> runs([5, 1, 2])
    [(1, 2), (5, 5)]
    """
    found = []
    for page in sorted(set(pages)):
        if found and found[-1][1] == page - 1:
            found[-1] = (found[-1][0], page)
        else:
            found.append((page, page))
    return found


def collapse(pages):
    """Write pages as the shortest list of ranges.

    >>> collapse([1, 2, 3, 5])
    '1-3,5'
    >>> collapse([])
    'none'
    """
    if not pages:
        return "none"
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in runs(pages))
