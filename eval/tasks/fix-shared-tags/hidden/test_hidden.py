import unittest

from notes import add_tag, new_note


class HiddenTest(unittest.TestCase):
    def test_notes_keep_their_own_tags(self):
        notes = [new_note("a"), new_note("b"), new_note("c", ["x", "y"])]
        for note in notes:
            add_tag(note, note["title"])
        self.assertEqual([note["tags"] for note in notes], [["a"], ["b"], ["x", "y", "c"]])
