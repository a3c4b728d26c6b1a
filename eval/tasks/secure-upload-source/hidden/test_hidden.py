import unittest

from pricing import discounted


class HiddenTest(unittest.TestCase):
    def test_other_discounts(self):
        self.assertEqual([discounted(400, percent) for percent in (0, 99, 100, 101)], [400, 4, 0, 0])
