import unittest

from search import find_lines


class HiddenTest(unittest.TestCase):
    def test_other_text(self):
        text = "Tea\nsTEAm\ncoffee"
        self.assertEqual(find_lines(text, "tEa", ignore_case=True), ["Tea", "sTEAm"])
        self.assertEqual(find_lines(text, "Tea", ignore_case=False), ["Tea"])
