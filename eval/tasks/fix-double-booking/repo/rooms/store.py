from bisect import insort
from collections import defaultdict


class Store:
    def __init__(self):
        self._by_room = defaultdict(list)

    def add(self, room, span):
        insort(self._by_room[room.lower()], span)

    def bookings(self, room):
        return list(self._by_room[room.lower()])
