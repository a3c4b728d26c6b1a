import unittest

import stats


class HiddenTest(unittest.TestCase):
    def test_other_lists(self):
        self.assertEqual(stats.median([7]), 7)
        self.assertEqual(stats.median([20, -3, 8, 8, 100]), 8)
        self.assertEqual(stats.median([60, 10, 50, 20, 41, 30]), 35.5)
