import unittest

from growth import percent_change


class HiddenTest(unittest.TestCase):
    def test_fall(self):
        self.assertEqual(percent_change(80, 20), -75)
