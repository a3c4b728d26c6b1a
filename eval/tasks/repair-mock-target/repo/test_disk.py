import unittest
from unittest import mock

from alerts.disk import check_disk
from alerts.gateway import GatewayBusy


class DiskTest(unittest.TestCase):
    @mock.patch("alerts.gateway.send_text")
    def test_full_disk_alerts_on_call(self, send):
        self.assertTrue(check_disk("data", 95))
        send.assert_called_once_with("on-call", "data is 95% full")

    @mock.patch("alerts.gateway.send_text")
    def test_nothing_is_sent_below_the_limit(self, send):
        check_disk("data", 89)
        send.assert_not_called()

    @mock.patch("alerts.gateway.send_text", side_effect=GatewayBusy)
    def test_busy_gateway_is_tried_three_times(self, send):
        self.assertFalse(check_disk("data", 99))
        self.assertEqual(send.call_count, 3)
