import unittest

from timesheet import total_hours


class HiddenTest(unittest.TestCase):
    def test_another_sheet(self):
        self.assertEqual(total_hours(["day,hours", "Friday,2", "# left early", "Sunday,1.25"]), 3.25)
