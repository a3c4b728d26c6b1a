import test_cli


class HiddenTest(test_cli.CliTest):
    def test_overdue(self):
        for day in ("09", "10", "11", "01"):
            self.todo("add", "--due", f"2025-06-{day}", "Job")
        self.todo("add", "Some day")
        self.todo("done", "4")
        self.assertEqual(self.todo("list", "--overdue"), "1. [ ] Job (due 2025-06-09)")
        self.assertEqual(len(self.todo("list").splitlines()), 5)

    def test_invalid_date(self):
        for text in ("soon", "2025-02-30"):
            with self.assertRaises(SystemExit) as caught:
                self.todo("add", "--due", text, "Job")
            self.assertEqual(caught.exception.code, 2)
        self.assertEqual(self.todo("list"), "Nothing to do.")

    def test_older_file(self):
        self.path.write_text('[{"n": 3, "title": "Old", "done": false}]')
        self.assertEqual(self.todo("list"), "3. [ ] Old")
