import unittest

from ratings import rating_label


class HiddenTest(unittest.TestCase):
    def test_other_ratings(self):
        self.assertEqual(rating_label([1, 2, 2]), "1.7 out of 5")
        self.assertEqual(rating_label([5, 5, 5, 5]), "5.0 out of 5")
