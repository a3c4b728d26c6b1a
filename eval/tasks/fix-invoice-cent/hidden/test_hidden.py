import unittest

from billing.invoice import totals


def net(price):
    return totals(f'item,qty,price,tax\nThing,1,"{price}",exempt\n')["net"]


class HiddenTest(unittest.TestCase):
    def test_every_price_is_billed_as_written(self):
        for cents in range(1, 2500):
            price = f"{cents // 100}.{cents % 100:02d}"
            self.assertEqual(net(price), price)
            self.assertEqual(net("-" + price), "-" + price)

    def test_other_spellings(self):
        self.assertEqual([net(p) for p in ("7", "1.1", "1,024.35")], ["7.00", "1.10", "1,024.35"])
