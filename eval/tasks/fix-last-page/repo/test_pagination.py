import unittest

from pagination import page_count, page_items


class PaginationTest(unittest.TestCase):
    def test_partly_filled_page_counts(self):
        self.assertEqual(page_count(25, 10), 3)

    def test_full_pages(self):
        self.assertEqual(page_count(20, 10), 2)

    def test_no_items_need_no_pages(self):
        self.assertEqual(page_count(0, 10), 0)

    def test_second_page(self):
        self.assertEqual(page_items(["a", "b", "c"], 2, 2), ["c"])
