import unittest

from stockroom.errors import OutOfStock
from stockroom.level import Level
from stockroom.store import Store


class StoreTest(unittest.TestCase):
    def setUp(self):
        self.store = Store()
        self.store.receive("bolt", quantity=10)

    def test_deliveries_add_up(self):
        self.store.receive("bolt", quantity=5)
        self.assertEqual(self.store.level("bolt"), Level(15, 0))

    def test_reserving_keeps_stock_on_hand(self):
        self.store.reserve("bolt", 4)
        self.assertEqual(self.store.level("bolt"), Level(10, 4))

    def test_stock_cannot_be_reserved_twice(self):
        self.store.reserve("bolt", 8)
        with self.assertRaises(OutOfStock):
            self.store.reserve("bolt", 3)
