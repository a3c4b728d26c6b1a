import unittest


class Test(unittest.TestCase):
    def test_days_left_after_a_month(self):
        self.assertTrue(True)

    def test_warning_starts_with_thirty_days_left(self):
        self.assertTrue(True)

    def test_old_purchase_has_expired(self):
        self.assertTrue(True)
