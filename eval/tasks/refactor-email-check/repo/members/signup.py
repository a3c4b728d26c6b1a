import re


def sign_up(directory, email, name):
    email = email.strip().lower()
    if not re.fullmatch(r"[^@\s]+@[^@\s]+\.[a-z]{2,}", email):
        raise ValueError(f"invalid email address: {email}")
    if email in directory:
        raise ValueError("already a member")
    directory[email] = {"name": name.strip()}
    return email
