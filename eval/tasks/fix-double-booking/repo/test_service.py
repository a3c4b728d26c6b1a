import unittest

from rooms.errors import Conflict
from rooms.service import Service


def request(start, end):
    return {"room": "Attic", "from": f"2025-03-04T{start}", "to": f"2025-03-04T{end}"}


class ServiceTest(unittest.TestCase):
    def test_back_to_back_bookings(self):
        service = Service()
        service.book(request("10:00Z", "11:00Z"))
        service.book(request("09:00Z", "10:00Z"))
        self.assertEqual(service.agenda("attic", "2025-03-04"), ["09:00-10:00", "10:00-11:00"])

    def test_same_hour_from_two_offices(self):
        service = Service()
        service.book(request("09:00Z", "10:00Z"))
        with self.assertRaises(Conflict):
            service.book(request("11:00+02:00", "12:00+02:00"))
