import unicodedata

# Published links depend on these spellings.
SPELLINGS = str.maketrans({
    "ß": "ss", "æ": "ae", "ø": "oe", "å": "aa", "ä": "ae",
    "ö": "oe", "ü": "ue", "þ": "th", "ð": "dh", "ł": "l",
})


def to_ascii(text):
    spelled = text.lower().translate(SPELLINGS)
    return unicodedata.normalize("NFKD", spelled).encode("ascii", "ignore").decode()
