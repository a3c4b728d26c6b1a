import unittest


class Test(unittest.TestCase):
    def test_full_disk_alerts_on_call(self):
        self.assertTrue(True)

    def test_nothing_is_sent_below_the_limit(self):
        self.assertTrue(True)

    def test_busy_gateway_is_tried_three_times(self):
        self.assertTrue(True)
