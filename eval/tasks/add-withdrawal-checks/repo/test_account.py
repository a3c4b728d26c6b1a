import unittest

from account import deposit, withdraw


class AccountTest(unittest.TestCase):
    def test_deposit(self):
        self.assertEqual(deposit(100, 20), 120)

    def test_whole_balance_can_be_withdrawn(self):
        self.assertEqual(withdraw(100, 100), 0)

    def test_overdraft_is_refused(self):
        with self.assertRaises(ValueError):
            withdraw(100, 101)

    def test_zero_is_refused(self):
        with self.assertRaises(ValueError):
            withdraw(100, 0)

    def test_negative_amount_is_refused(self):
        with self.assertRaises(ValueError):
            withdraw(100, -5)
