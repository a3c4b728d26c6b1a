import unittest

from account import withdraw


class HiddenTest(unittest.TestCase):
    def test_other_amounts(self):
        self.assertEqual(withdraw(500, 120), 380)
        self.assertEqual(withdraw(7, 1), 6)
        for balance, amount in [(0, 1), (30, 31), (30, -1), (0, 0)]:
            with self.assertRaises(ValueError):
                withdraw(balance, amount)
