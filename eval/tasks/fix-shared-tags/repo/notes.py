def new_note(title, tags=[]):
    """Create a note with an optional list of tags."""
    return {"title": title, "tags": tags}


def add_tag(note, tag):
    """Add `tag` to the note unless it is already there."""
    if tag not in note["tags"]:
        note["tags"].append(tag)
