import unittest

from timesheet import total_hours


class TimesheetTest(unittest.TestCase):
    def test_the_sample_file(self):
        with open("timesheet.csv", encoding="utf-8") as lines:
            self.assertEqual(total_hours(lines), 13.5)
