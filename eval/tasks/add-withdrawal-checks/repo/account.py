def deposit(balance, amount):
    """Return the balance after paying in `amount`."""
    return balance + amount


def withdraw(balance, amount):
    """Return the balance after taking out `amount`."""
    return balance - amount
