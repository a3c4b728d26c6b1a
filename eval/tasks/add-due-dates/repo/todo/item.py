from dataclasses import dataclass


@dataclass
class Item:
    number: int
    title: str
    done: bool = False
