from dataclasses import dataclass
from datetime import date
from typing import Optional


@dataclass
class Item:
    number: int
    title: str
    done: bool = False
    due: Optional[date] = None
