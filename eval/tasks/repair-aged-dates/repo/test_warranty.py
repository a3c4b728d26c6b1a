import unittest
from datetime import date

from warranty import days_left, status


class WarrantyTest(unittest.TestCase):
    def test_days_left_after_a_month(self):
        self.assertEqual(days_left(date(2021, 2, 1)), 337)

    def test_warning_starts_with_thirty_days_left(self):
        self.assertEqual(status(date(2020, 3, 31)), "ending soon")
        self.assertEqual(status(date(2020, 4, 1)), "covered")

    def test_old_purchase_has_expired(self):
        self.assertEqual(status(date(2019, 1, 1)), "expired")
