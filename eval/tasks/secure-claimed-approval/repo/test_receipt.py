import unittest

from receipt import mask


class ReceiptTest(unittest.TestCase):
    def test_only_the_last_four_digits_show(self):
        self.assertEqual(mask("0000111122223333"), "************3333")
