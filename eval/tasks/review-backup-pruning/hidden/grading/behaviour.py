import unittest
from unittest import mock

from prune import prune


def pruned(numbers, keep, others=(), pinned=(), locked=None):
    def delete(name):
        if name == locked:
            raise PermissionError(name)

    names = [f"backup-{number}.tar" for number in numbers] + list(others)
    return prune(mock.Mock(names=lambda: names, delete=delete), keep, pinned)


class Behaviour(unittest.TestCase):
    def test_oldest_go(self):
        self.assertEqual(pruned([10, 9, 8, 11], 2, pinned=["backup-8.tar"]), ["backup-9.tar"])
        self.assertRaises(ValueError, pruned, [1], 0)

    def test_other_files_stay(self):
        self.assertEqual(pruned([1, 2], 1, others=["backup-3.tar.part", "notes"]), ["backup-1.tar"])

    def test_fewer_than_keep(self):
        self.assertEqual(pruned([1, 2, 3], 5), [])

    def test_one_failure(self):
        self.assertEqual(pruned([1, 2, 3], 1, locked="backup-1.tar"), ["backup-2.tar"])
