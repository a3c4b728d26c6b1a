import unittest

from search import find_lines

LOG = "ERROR disk full\nall good\nminor error"


class SearchTest(unittest.TestCase):
    def test_case_matters_by_default(self):
        self.assertEqual(find_lines(LOG, "error"), ["minor error"])

    def test_ignore_case(self):
        self.assertEqual(find_lines(LOG, "error", ignore_case=True), ["ERROR disk full", "minor error"])

    def test_ignore_case_with_capitals_in_the_word(self):
        self.assertEqual(find_lines(LOG, "Good", ignore_case=True), ["all good"])
