import unittest

from press.links import article_path
from press.slugs import slugify, unique_slug


class HiddenTest(unittest.TestCase):
    def test_letters_are_spelled_as_in_the_first_release(self):
        self.assertEqual(slugify("ß æ Ø å Ä ö Ü þ ð Ł é ñ"), "ss-ae-oe-aa-ae-oe-ue-th-dh-l-e-n")

    def test_later_features_remain(self):
        self.assertEqual(slugify("Grüße aus Köln", max_length=12), "gruesse-aus")
        self.assertEqual(unique_slug("Øl", {"oel", "oel-2"}), "oel-3")
        self.assertEqual(article_path(2024, "Blå"), "/2024/blaa/")
