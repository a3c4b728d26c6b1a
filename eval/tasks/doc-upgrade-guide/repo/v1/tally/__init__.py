from .ballots import read_ballots
from .count import shares, winner

__all__ = ["read_ballots", "shares", "winner"]
