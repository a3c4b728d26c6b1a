import unittest

from ratings import rating_label


class RatingsTest(unittest.TestCase):
    def test_label_shows_the_average(self):
        self.assertEqual(rating_label([4, 5]), "4.5 out of 5")

    def test_whole_average_keeps_one_decimal(self):
        self.assertEqual(rating_label([3]), "3.0 out of 5")

    def test_no_ratings(self):
        self.assertEqual(rating_label([]), "No ratings")
