import unittest

from settings import parse_settings


class SettingsTest(unittest.TestCase):
    def test_plain_lines(self):
        self.assertEqual(parse_settings("a=1\nb = two"), {"a": "1", "b": "two"})

    def test_comments_and_blank_lines(self):
        self.assertEqual(parse_settings("# note\n\na=1"), {"a": "1"})

    def test_value_with_equals_sign(self):
        self.assertEqual(parse_settings("query=sort=name"), {"query": "sort=name"})
