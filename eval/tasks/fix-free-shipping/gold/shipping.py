FREE_SHIPPING_FROM = 5000
SHIPPING_FEE = 495


def shipping_cost(subtotal):
    """Return the shipping cost for a basket. All amounts are in cents."""
    if subtotal >= FREE_SHIPPING_FROM:
        return 0
    return SHIPPING_FEE


def order_total(prices):
    subtotal = sum(prices)
    return subtotal + shipping_cost(subtotal)
