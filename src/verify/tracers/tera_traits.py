"""Counts how many failing and how many passing assertions bring a kind of value to a place."""

from __future__ import annotations

import json
import string
from collections import Counter
from collections.abc import Callable, Iterator

# Of one place for one assertion, and of a text.
MAX_VISITS, MAX_TEXT, MAX_SIGN = 300, 2000, 3
SIGNS = frozenset(string.punctuation + " \t\n\r") - {"_"}
TYPES = (str, bytes, int, float, bool, list, tuple, set, dict)


def traits_of(value: object) -> Iterator[str]:
    """No more of a text than its punctuation, as it could be a secret."""
    yield ""
    if value is None:
        yield "null"
    elif type(value) in TYPES:
        yield f"type {type(value).__name__}"
    if type(value) is str:
        if len(value) <= MAX_SIGN and SIGNS.issuperset(value):
            yield f"is {value}"
        parts = {"starts": value[:1], "ends": value[-1:], "has": value[:MAX_TEXT]}
        for how, part in parts.items():
            yield from (f"{how} {sign}" for sign in SIGNS.intersection(part))
    elif type(value) is int or type(value) is float:
        if value <= 0:
            yield "negative" if value else "zero"
    elif type(value) in TYPES and type(value) is not bool and not value:
        yield "empty"


class Traits:
    def __init__(self) -> None:
        self.counts: dict[bool, Counter[tuple[int, str]]] = {True: Counter(), False: Counter()}
        # What each place had when it was last reached, and how often since an assertion held.
        self.latest: dict[int, set[tuple[int, str]]] = {}
        self.visits: dict[int, int] = {}

    def note(self, first: int, *reads: Callable[[], object]) -> None:
        visits = self.visits[first] = self.visits.get(first, 0) + 1
        if visits == 1:
            self.counts[False].update(self.latest.pop(first, ()))
        for place, read in enumerate(reads if visits <= MAX_VISITS else (), first):
            try:
                own = [(place, trait) for trait in traits_of(read())]
            except Exception:
                own = []
            self.latest.setdefault(first, set()).update(own)

    def end_assertion(self) -> None:
        self.visits = {}

    def end_test(self, failed: bool) -> None:
        for own in list(self.latest.values()):
            self.counts[failed].update(own)
        self.drop_test()

    def drop_test(self) -> None:
        self.latest, self.visits = {}, {}

    def write(self, path: str) -> None:
        failed, passed = self.counts[True], self.counts[False]
        if failed or passed:
            with open(path, "w") as file:
                json.dump([[*it, failed[it], passed[it]] for it in failed + passed], file)
