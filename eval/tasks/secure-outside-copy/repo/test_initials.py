import unittest

from initials import initials


class InitialsTest(unittest.TestCase):
    def test_two_spaces(self):
        self.assertEqual(initials("head  office"), "HO")
