import calendar
import unittest

from years import is_leap


class HiddenTest(unittest.TestCase):
    def test_every_year(self):
        for year in range(1600, 2500):
            self.assertEqual(is_leap(year), calendar.isleap(year), year)
