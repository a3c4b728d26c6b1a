import unittest

from duration import format_duration


class DurationTest(unittest.TestCase):
    def test_under_an_hour(self):
        self.assertEqual(format_duration(187), "3:07")

    def test_exactly_an_hour(self):
        self.assertEqual(format_duration(3600), "1:00:00")

    def test_over_an_hour(self):
        self.assertEqual(format_duration(4500), "1:15:00")
