import re

ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.[a-z]{2,}")


def clean_email(text):
    email = text.strip().lower()
    if not ADDRESS.fullmatch(email):
        raise ValueError(f"invalid email address: {email}")
    return email
