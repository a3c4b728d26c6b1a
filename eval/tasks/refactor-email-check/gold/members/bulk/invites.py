from ..emails import clean_email


def sort_invitations(pasted):
    """Split a comma-separated list into usable addresses and entries to show back as typed."""
    usable, rejected = [], []
    for entry in pasted.split(","):
        try:
            usable.append(clean_email(entry))
        except ValueError:
            rejected.append(entry)
    return usable, rejected
