from .errors import OutOfStock
from .level import Level


class Store:
    def __init__(self):
        self._levels = {}

    def level(self, item):
        return self._levels.get(item, Level())

    def receive(self, item, *, quantity):
        old = self.level(item)
        self._levels[item] = Level(old.on_hand + quantity, old.reserved)

    def reserve(self, item, quantity):
        old = self.level(item)
        if quantity > old.free:
            raise OutOfStock(item)
        self._levels[item] = Level(old.on_hand, old.reserved + quantity)
