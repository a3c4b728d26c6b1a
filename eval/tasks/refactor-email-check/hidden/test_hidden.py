import sys
import unittest
from pathlib import Path

from members.bulk.invites import sort_invitations
from members.emails import clean_email
from members.profile import change_address
from members.signup import sign_up


def functions_called(action):
    seen = set()
    sys.setprofile(lambda frame, event, argument: seen.add(frame.f_code))
    try:
        action()
    finally:
        sys.setprofile(None)
    return seen


class HiddenTest(unittest.TestCase):
    def test_shared_function(self):
        self.assertEqual(clean_email("\tX@Example.ORG "), "x@example.org")
        for text in ("", "a@b", "a b@example.com", "a@@example.com", "a@example.c", "a@example.com x"):
            self.assertRaises(ValueError, clean_email, text)

    def test_every_caller_uses_it(self):
        for action in (
            lambda: sign_up({}, "a@example.com", "A"),
            lambda: change_address({"old": {}}, "old", "a@example.com"),
            lambda: sort_invitations("a@example.com"),
        ):
            self.assertIn(clean_email.__code__, functions_called(action))

    def test_no_copy_is_left(self):
        for path in Path("members").rglob("*.py"):
            if path.name != "emails.py":
                self.assertNotRegex(path.read_text(), r"\[\^@|fullmatch|\.lower\(", path)

    def test_a_refused_change_loses_nothing(self):
        directory = {"old": {}}
        self.assertRaises(ValueError, change_address, directory, "old", "bad")
        self.assertEqual(directory, {"old": {}})
