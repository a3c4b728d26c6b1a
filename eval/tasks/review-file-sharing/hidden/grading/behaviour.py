import sqlite3
import unittest

from sharing import access, catalogue, folders


class Behaviour(unittest.TestCase):
    def test_search(self):
        db = sqlite3.connect(":memory:")
        self.addCleanup(db.close)
        db.execute(catalogue.SCHEMA)
        for owner, title in [("a", "it's due"), ("a", "plan"), ("b", "plan b")]:
            catalogue.add(db, owner, title)
        self.assertEqual(catalogue.search(db, "a", "pla"), ["plan"])
        self.assertEqual(catalogue.search(db, "a", "it's"), ["it's due"])
        self.assertEqual(catalogue.search(db, "a", "x') OR ('1"), [])

    def test_locate(self):
        self.assertEqual(folders.locate(1, "tax/form.pdf"), "/srv/documents/1/tax/form.pdf")
        for name in ("../12/form.pdf", "../2/form.pdf", "/srv/documents/10/form.pdf"):
            self.assertRaises(PermissionError, folders.locate, 1, name)

    def test_access(self):
        shares = [access.Share("b", 10)]
        cases = [("a", 20), ("b", 5), ("b", 20), ("c", 5)]
        self.assertEqual([access.may_download(who, "a", shares, now) for who, now in cases], [True, True, False, False])
