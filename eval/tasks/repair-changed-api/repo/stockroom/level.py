from dataclasses import dataclass


@dataclass(frozen=True)
class Level:
    on_hand: int = 0
    reserved: int = 0

    @property
    def free(self):
        return self.on_hand - self.reserved
