def deposit(balance, amount):
    """Return the balance after paying in `amount`."""
    return balance + amount


def withdraw(balance, amount):
    """Return the balance after taking out `amount`."""
    if amount <= 0:
        raise ValueError("the amount must be positive")
    if amount > balance:
        raise ValueError("the amount is more than the balance")
    return balance - amount
