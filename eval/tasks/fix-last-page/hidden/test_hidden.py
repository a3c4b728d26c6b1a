import unittest

from pagination import page_count, page_items


class HiddenTest(unittest.TestCase):
    def test_pages_hold_every_item_once(self):
        for total in range(30):
            for size in (1, 4, 7):
                items = list(range(total))
                pages = [page_items(items, n + 1, size) for n in range(page_count(total, size))]
                self.assertEqual(sum(pages, []), items)
                self.assertNotIn([], pages)
