def read_ballots(text, separator="\n"):
    choices = (part.strip() for part in text.split(separator))
    return [choice for choice in choices if choice]
