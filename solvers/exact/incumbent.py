"""The best plan so far, and how much better any plan could be."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Incumbent:
    value: int
    ceiling: int  # no plan is worth more
    slack: int  # a plan that gains no more than this is not worth finding
    flips: list[int] = field(default_factory=list)

    @property
    def wanted(self) -> int:
        """The least value still worth finding."""
        return self.value + self.slack + 1

    @property
    def is_proved(self) -> bool:
        return self.ceiling < self.wanted

    def offer(self, value: int, flips: list[int]) -> None:
        if value > self.value:
            self.value, self.flips = value, flips

    def bound_wanted_plans(self, bound: int) -> None:
        """No plan worth `wanted` or more is worth more than `bound`."""
        self.ceiling = min(self.ceiling, max(bound, self.wanted - 1))

    def prove(self) -> None:
        self.bound_wanted_plans(0)
