import unittest

from pricing import discounted


class PricingTest(unittest.TestCase):
    def test_ordinary_discount(self):
        self.assertEqual(discounted(1000, 25), 750)

    def test_price_stops_at_zero(self):
        self.assertEqual(discounted(1000, 120), 0)
