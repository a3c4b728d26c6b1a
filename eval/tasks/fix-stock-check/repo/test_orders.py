import unittest

from orders import can_fulfil

STOCK = {"pen": 10, "ink": 2}


class OrdersTest(unittest.TestCase):
    def test_everything_in_stock(self):
        self.assertTrue(can_fulfil({"pen": 3, "ink": 2}, STOCK))

    def test_first_item_short(self):
        self.assertFalse(can_fulfil({"pen": 11, "ink": 1}, STOCK))

    def test_second_item_short(self):
        self.assertFalse(can_fulfil({"pen": 1, "ink": 5}, STOCK))
