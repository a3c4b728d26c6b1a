import re

ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.[a-z]{2,}")


def rename(directory, email, name):
    directory[email]["name"] = name.strip()


def change_address(directory, old, new):
    address = new.lower().strip()
    if ADDRESS.fullmatch(address) is None:
        raise ValueError(f"invalid email address: {address}")
    directory[address] = directory.pop(old)
