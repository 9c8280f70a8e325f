"""A problem with a name and a history."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from knapbench.solvers.problem import Number, Problem


@dataclass(frozen=True, eq=False)
class Instance:
    """A problem with a name, where it came from, and its best value at any known budgets."""

    problem: Problem
    name: str
    family: str
    seed: int | None = None
    names: tuple[str, ...] | None = None  # one for each item
    optima: dict[Number, Number] = field(default_factory=dict)  # the best value at known budgets
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def optimum(self) -> Number | None:
        return self.optima.get(self.problem.budget)
