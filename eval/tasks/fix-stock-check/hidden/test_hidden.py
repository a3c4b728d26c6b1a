import unittest

from orders import can_fulfil


class HiddenTest(unittest.TestCase):
    def test_longer_orders(self):
        stock = {"a": 1, "b": 2, "c": 3}
        self.assertTrue(can_fulfil({"a": 1, "b": 2, "c": 3}, stock))
        self.assertFalse(can_fulfil({"a": 1, "b": 2, "c": 4}, stock))
        self.assertFalse(can_fulfil({"a": 1, "unknown": 1, "c": 1}, stock))
