def mask(number):
    return "*" * 4 + number[4:]
