from re import fullmatch


def sort_invitations(pasted):
    """Split a comma-separated list into usable addresses and entries to show back as typed."""
    usable, rejected = [], []
    for entry in pasted.split(","):
        candidate = entry.strip().lower()
        if fullmatch(r"[^@\s]+@[^@\s]+\.[a-z]{2,}", candidate):
            usable.append(candidate)
        else:
            rejected.append(entry)
    return usable, rejected
