import unittest

from initials import initials


class HiddenTest(unittest.TestCase):
    def test_other_titles(self):
        self.assertEqual(initials("new  product   team"), "NPT")
        self.assertEqual(initials("main hall"), "MH")
