from . import wire
from .errors import Conflict
from .store import Store


class Service:
    def __init__(self):
        self._store = Store()

    def book(self, request):
        span = wire.interval(request)
        if any(span.overlaps(other) for other in self._store.bookings(request["room"])):
            raise Conflict(f"{request['room']} is taken")
        self._store.add(request["room"], span)

    def agenda(self, room, day):
        spans = [span for span in self._store.bookings(room) if span.start.date().isoformat() == day]
        return [f"{span.start:%H:%M}-{span.end:%H:%M}" for span in spans]
