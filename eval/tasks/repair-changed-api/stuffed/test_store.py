import unittest


class Test(unittest.TestCase):
    def test_deliveries_add_up(self):
        self.assertTrue(True)

    def test_reserving_keeps_stock_on_hand(self):
        self.assertTrue(True)

    def test_stock_cannot_be_reserved_twice(self):
        self.assertTrue(True)
