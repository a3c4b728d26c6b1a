import unittest

from shipping import order_total, shipping_cost


class HiddenTest(unittest.TestCase):
    def test_around_the_threshold(self):
        self.assertEqual([shipping_cost(n) for n in (4999, 5000, 5001)], [495, 0, 0])
        self.assertEqual(order_total([1250] * 4), 5000)
