from decimal import ROUND_HALF_UP, Decimal

RATES = {"standard": Decimal("0.20"), "reduced": Decimal("0.05"), "exempt": Decimal(0)}


def tax_cents(lines):
    """Tax is rounded once for each class, not for each line."""
    total = 0
    for name, rate in RATES.items():
        net = sum(line.net_cents for line in lines if line.tax_class == name)
        total += int((net * rate).quantize(Decimal(1), ROUND_HALF_UP))
    return total
