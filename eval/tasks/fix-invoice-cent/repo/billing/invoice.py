from .exports import read_lines
from .money import format_cents
from .tax import tax_cents


def totals(export):
    lines = read_lines(export)
    net = sum(line.net_cents for line in lines)
    tax = tax_cents(lines)
    return {"net": format_cents(net), "tax": format_cents(tax), "due": format_cents(net + tax)}
