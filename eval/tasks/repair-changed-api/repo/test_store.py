import unittest

from stockroom.store import Store


class StoreTest(unittest.TestCase):
    def setUp(self):
        self.store = Store()
        self.store.add("bolt", 10)

    def test_deliveries_add_up(self):
        self.store.add("bolt", 5)
        self.assertEqual(self.store.level("bolt"), (15, 0))

    def test_reserving_keeps_stock_on_hand(self):
        self.assertTrue(self.store.reserve("bolt", 4))
        self.assertEqual(self.store.level("bolt"), (10, 4))

    def test_stock_cannot_be_reserved_twice(self):
        self.store.reserve("bolt", 8)
        self.assertFalse(self.store.reserve("bolt", 3))
