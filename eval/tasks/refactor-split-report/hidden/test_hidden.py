import ast
import inspect
import unittest
from unittest import mock

import traffic


class HiddenTest(unittest.TestCase):
    def test_parse_line(self):
        self.assertEqual(traffic.parse_line("GET /a/?b 404"), ("/a", 404))
        for line in ("", "# /a 200", "GET /a ok", "GET /a 200 extra"):
            self.assertIsNone(traffic.parse_line(line))

    def test_count_hits(self):
        self.assertEqual(traffic.count_hits([("/a", 499), ("/a", 500), ("/", 200)]), {"/a": (2, 1), "/": (1, 0)})

    def test_format_rows(self):
        self.assertEqual(traffic.format_rows({"/b": (1, 0), "/a": (1, 1)}), "   1 /a (1 failed)\n   1 /b")

    def test_the_report_is_made_by_the_three_steps(self):
        with mock.patch.object(traffic, "parse_line", return_value=("/parsed", 200)):
            self.assertEqual(traffic.traffic_report("x"), "   1 /parsed")
        with mock.patch.object(traffic, "count_hits", return_value={"/counted": (7, 0)}):
            self.assertEqual(traffic.traffic_report("GET / 200"), "   7 /counted")
        with mock.patch.object(traffic, "format_rows", return_value="formatted"):
            self.assertEqual(traffic.traffic_report("GET / 200"), "formatted")

    def test_the_report_is_short(self):
        function = ast.parse(inspect.getsource(traffic.traffic_report)).body[0]
        body = function.body[1:] if ast.get_docstring(function) else function.body
        self.assertLessEqual(sum(isinstance(node, ast.stmt) for top in body for node in ast.walk(top)), 5)
