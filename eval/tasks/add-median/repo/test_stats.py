import unittest

import stats


class StatsTest(unittest.TestCase):
    def test_mean(self):
        self.assertEqual(stats.mean([1, 2, 6]), 3)

    def test_median_of_odd_count(self):
        self.assertEqual(stats.median([9, 1, 4]), 4)

    def test_median_of_even_count(self):
        self.assertEqual(stats.median([4, 1, 10, 3]), 3.5)

    def test_median_of_nothing(self):
        with self.assertRaises(ValueError):
            stats.median([])
