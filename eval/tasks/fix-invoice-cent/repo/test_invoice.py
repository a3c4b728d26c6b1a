import unittest

from billing.invoice import totals

HEADER = "item,qty,price,tax\n"


class InvoiceTest(unittest.TestCase):
    def test_mixed_tax_classes(self):
        export = HEADER + 'Desk,1,"1,200.00",standard\nBook,2,10.50,reduced\n'
        self.assertEqual(totals(export), {"net": "1,221.00", "tax": "241.05", "due": "1,462.05"})

    def test_three_mugs(self):
        export = HEADER + "Mug,3,19.99,standard\n"
        self.assertEqual(totals(export), {"net": "59.97", "tax": "11.99", "due": "71.96"})
