def can_fulfil(order, stock):
    """Return True if `stock` has enough of every item in `order`."""
    for item, quantity in order.items():
        if stock.get(item, 0) < quantity:
            return False
        else:
            return True
