import unittest

from traffic import traffic_report


class TrafficTest(unittest.TestCase):
    def test_report(self):
        log = "GET / 200\nGET /shop/?page=2 200\nPOST /shop 503\ngarbage"
        self.assertEqual(traffic_report(log), "   2 /shop (1 failed)\n   1 /")

    def test_empty_log(self):
        self.assertEqual(traffic_report(""), "no traffic")
