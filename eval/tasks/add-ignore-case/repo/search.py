def find_lines(text, word):
    """Return the lines of `text` that contain `word`."""
    matches = []
    for line in text.splitlines():
        if word in line:
            matches.append(line)
    return matches
