import tempfile
import unittest
from datetime import date
from pathlib import Path

from todo.cli import run


class CliTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = Path(folder.name, "todo.json")

    def todo(self, *argv):
        return run(argv, self.path, date(2025, 6, 10))

    def test_finished_item_is_ticked(self):
        self.todo("add", "Water plants")
        self.todo("done", "1")
        self.assertEqual(self.todo("list"), "1. [x] Water plants")

    def test_due_date_is_listed(self):
        self.todo("add", "--due", "2025-06-01", "Pay rent")
        self.assertEqual(self.todo("list"), "1. [ ] Pay rent (due 2025-06-01)")
