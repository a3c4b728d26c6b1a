import unittest

from settings import parse_settings


class HiddenTest(unittest.TestCase):
    def test_several_equals_signs(self):
        self.assertEqual(parse_settings("pad = YQ==\nf=a=1&b=2"), {"pad": "YQ==", "f": "a=1&b=2"})
