import os
import time
import unittest
from unittest import mock

from rooms.service import Service


def agenda(day, *spans):
    service = Service()
    for start, end in spans:
        service.book({"room": "A", "from": f"2025-03-04T{start}", "to": f"2025-03-04T{end}"})
    return service.agenda("A", day)


class HiddenTest(unittest.TestCase):
    def test_same_clock_time_in_two_zones_is_free(self):
        found = agenda("2025-03-04", ("09:00-05:00", "10:00-05:00"), ("09:00+05:30", "10:00+05:30"))
        self.assertEqual(found, ["03:30-04:30", "14:00-15:00"])

    def test_agenda_uses_the_utc_day(self):
        self.assertEqual(agenda("2025-03-03", ("01:00+09:00", "02:00+09:00")), ["16:00-17:00"])

    @unittest.skipUnless(hasattr(time, "tzset"), "needs tzset")
    def test_no_offset_means_utc_wherever_the_server_is(self):
        self.addCleanup(time.tzset)
        with mock.patch.dict(os.environ, TZ="XXX-3"):
            time.tzset()
            self.assertEqual(agenda("2025-03-04", ("09:00", "10:00")), ["09:00-10:00"])
