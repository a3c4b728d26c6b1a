from .ballots import read_ballots
from .count import shares, turnout, winners

__all__ = ["read_ballots", "shares", "turnout", "winners"]
