import unittest

from growth import percent_change


class GrowthTest(unittest.TestCase):
    def test_rise(self):
        self.assertEqual(percent_change(200, 250), 25)
