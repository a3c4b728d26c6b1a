from .emails import clean_email


def sign_up(directory, email, name):
    email = clean_email(email)
    if email in directory:
        raise ValueError("already a member")
    directory[email] = {"name": name.strip()}
    return email
