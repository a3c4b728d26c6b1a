import re

NAME = re.compile(r"backup-(\d+)\.tar")


def number(name):
    return int(NAME.match(name).group(1))


def backups(names):
    """Return the backups among `names`, oldest first."""
    found = [name for name in names if NAME.match(name)]
    return sorted(found, key=number)


def surplus(names, keep, pinned):
    if keep < 1:
        raise ValueError("keep at least one backup")
    candidates = [name for name in backups(names) if name not in pinned]
    return candidates[:len(candidates) - keep]


def prune(folder, keep, pinned=()):
    deleted = []
    for name in surplus(folder.names(), keep, pinned):
        try:
            folder.delete(name)
        except OSError:
            break
        deleted.append(name)
    return deleted
