"""What a solver returns, and the plan that a caller gets."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .errors import InputError
from .problem import Indices, Number, Problem, total


@dataclass(frozen=True)
class Choice:
    """A solver's own answer. An outside solver's `saved` may be anything at all."""

    saved: Any
    optimal: bool = False
    upper_bound: Number | None = None
    remark: str = ""
    work: dict[str, int] = field(default_factory=dict)  # counts, such as cell_updates


@dataclass(frozen=True)
class Solution:
    """A plan. It is `optimal` only if that is proved, and no plan is worth over `upper_bound`."""

    saved: list[int]
    recomputed: list[int]
    value: Number
    memory: Number
    optimal: bool
    upper_bound: Number

    @classmethod
    def of(cls, problem: Problem, saved: Indices, optimal: bool, upper_bound: Number) -> Solution:
        """Totals come from the problem's own numbers, never from the solver's."""
        is_saved = np.zeros(len(problem), np.bool_)
        is_saved[saved] = True
        saved = is_saved.nonzero()[0]
        value, memory = total(problem.runtime[saved]), total(problem.memory[saved])
        recomputed = np.logical_not(is_saved).nonzero()[0]
        return cls(
            saved.tolist(),
            recomputed.tolist(),
            value,
            memory,
            optimal,
            value if optimal else upper_bound,
        )


def checked_indices(saved: Any, item_count: int) -> Indices:
    """Distinct indices in range, or an `InputError` that says what is wrong with the plan."""
    try:
        listed = list(saved.tolist() if hasattr(saved, "tolist") else saved)
        indices = [operator.index(index) for index in listed]
    except TypeError:
        raise InputError(f"the plan is not a list of integers: {saved!r:.60}") from None
    if any(isinstance(index, bool) for index in listed):
        raise InputError("the plan holds booleans, not indices")
    seen: set[int] = set()
    for index in indices:
        if not 0 <= index < item_count:
            raise InputError(f"index {index} is out of range for {item_count} items")
        if index in seen:
            raise InputError(f"index {index} appears twice in the plan")
        seen.add(index)
    return np.array(indices, np.int64)
