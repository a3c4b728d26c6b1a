def read_ballots(text, separator=","):
    return [choice.strip() for choice in text.split(separator) if choice.strip()]
