"""Reads the values that clients send."""

from datetime import datetime, timezone

from .errors import BadRequest
from .interval import Interval


def moment(text):
    try:
        parsed = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError as error:
        raise BadRequest(f"not a time: {text}") from error
    return parsed.replace(tzinfo=timezone.utc)


def interval(request):
    span = Interval(moment(request["from"]), moment(request["to"]))
    if span.end <= span.start:
        raise BadRequest("a booking must end after it starts")
    return span
