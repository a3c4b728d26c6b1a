"""Converters for the columns of an order export."""


def text(value):
    return " ".join(value.split())


def count(value):
    number = int(value)
    if number < 1:
        raise ValueError(f"not a quantity: {value!r}")
    return number


def amount(value):
    return int(float(value.replace(",", "")) * 100)
