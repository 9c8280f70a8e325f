"""The default solver. `search` tells the story; docs/exact.md has the credit."""

from __future__ import annotations

from ..limits import Limits
from ..problem import Problem
from ..reduction import solve_finely
from ..solution import Choice
from .search import Effort, pack

__all__ = ["Effort", "pack", "solve"]


def solve(problem: Problem, limits: Limits) -> Choice:
    return solve_finely(problem, lambda knapsack: pack(knapsack, limits))
