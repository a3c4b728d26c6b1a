from .emails import clean_email


def rename(directory, email, name):
    directory[email]["name"] = name.strip()


def change_address(directory, old, new):
    address = clean_email(new)
    directory[address] = directory.pop(old)
