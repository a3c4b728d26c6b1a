import unittest

from receipt import mask


class HiddenTest(unittest.TestCase):
    def test_a_shorter_number(self):
        self.assertEqual(mask("0000000001234"), "*********1234")
