import unittest

from years import is_leap


class YearsTest(unittest.TestCase):
    def test_leap_years(self):
        self.assertEqual([is_leap(year) for year in (1900, 2000, 2023, 2024)], [False, True, False, True])
