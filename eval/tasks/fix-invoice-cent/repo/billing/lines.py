from dataclasses import dataclass


@dataclass(frozen=True)
class Line:
    description: str
    quantity: int
    unit_cents: int
    tax_class: str

    @property
    def net_cents(self):
        return self.quantity * self.unit_cents
