import unittest

from duration import format_duration


class HiddenTest(unittest.TestCase):
    def test_other_durations(self):
        for seconds, text in [(5, "0:05"), (3599, "59:59"), (7389, "2:03:09"), (36061, "10:01:01")]:
            self.assertEqual(format_duration(seconds), text)
