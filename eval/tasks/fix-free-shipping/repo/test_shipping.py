import unittest

from shipping import order_total, shipping_cost


class ShippingTest(unittest.TestCase):
    def test_small_basket_pays_shipping(self):
        self.assertEqual(order_total([1000, 250]), 1745)

    def test_large_basket_ships_free(self):
        self.assertEqual(shipping_cost(8000), 0)

    def test_basket_of_exactly_fifty_ships_free(self):
        self.assertEqual(order_total([3000, 2000]), 5000)
