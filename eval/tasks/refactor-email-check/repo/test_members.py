import unittest

from members.bulk.export import as_lines
from members.bulk.invites import sort_invitations
from members.profile import change_address
from members.signup import sign_up


class MembersTest(unittest.TestCase):
    def test_sign_up_and_move(self):
        directory = {}
        email = sign_up(directory, " Desk@Example.com ", "Front desk")
        change_address(directory, email, "HALL@example.org")
        self.assertEqual(as_lines(directory), ["Front desk <hall@example.org>"])

    def test_invalid_address(self):
        with self.assertRaisesRegex(ValueError, "^invalid email address: nope$"):
            sign_up({}, " Nope", "x")

    def test_invitations(self):
        self.assertEqual(sort_invitations("A@example.com, B@x"), (["a@example.com"], [" B@x"]))
