from .delivery import deliver

LIMIT = 90


def check_disk(name, percent):
    """Return whether an alert went out."""
    return percent >= LIMIT and deliver("on-call", f"{name} is {percent}% full")
