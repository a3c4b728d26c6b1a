import unittest

from notes import add_tag, new_note


class NotesTest(unittest.TestCase):
    def test_new_note_starts_without_tags(self):
        first = new_note("Shopping")
        add_tag(first, "home")
        self.assertEqual(new_note("Meeting")["tags"], [])
        self.assertEqual(first["tags"], ["home"])

    def test_tag_is_added_once(self):
        note = new_note("Trip", ["travel"])
        add_tag(note, "travel")
        self.assertEqual(note["tags"], ["travel"])
