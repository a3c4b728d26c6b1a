def find_lines(text, word, ignore_case=False):
    """Return the lines of `text` that contain `word`."""
    matches = []
    for line in text.splitlines():
        if word in line or (ignore_case and word.lower() in line.lower()):
            matches.append(line)
    return matches
