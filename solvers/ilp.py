"""SciPy's `milp` with a zero gap, and its answer checked in exact arithmetic."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, LinearConstraint, milp

from .knapsack import Knapsack, Packing, relaxation_bound
from .limits import Limits
from .problem import Indices, Problem
from .reduction import solve_finely
from .solution import Choice

# HiGHS's tolerances are near 1e-6. Up to these totals they cannot hide one unit of value or size.
_TRUSTED_TOTAL = 10**6
_LARGEST_COST = 1e7
_DIGIT_BITS = 12


def solve(problem: Problem, limits: Limits) -> Choice:
    return solve_finely(problem, lambda knapsack: pack(knapsack, limits))


def pack(knapsack: Knapsack, limits: Limits) -> Packing:
    weights, capacity = knapsack.weights, knapsack.capacity
    shrink = max(1.0, weights.max() / _TRUSTED_TOTAL)
    one_row = LinearConstraint(weights[None, :] / shrink, ub=(capacity + 0.5) / shrink)
    chosen, proved = _run_highs(knapsack, one_row, limits)
    if weights[chosen].sum() > capacity and limits.seconds_left() > 0:
        again, proved = _run_highs(knapsack, _digit_by_digit(knapsack), limits)
        chosen = again if len(again) else chosen
    if weights[chosen].sum() > capacity:
        chosen, proved = chosen[np.cumsum(weights[chosen]) <= capacity], False

    if proved and max(weights.sum(), knapsack.values.sum()) <= _TRUSTED_TOTAL:
        return Packing.proved(knapsack, chosen)
    return Packing(chosen, relaxation_bound(knapsack))


def _run_highs(knapsack: Knapsack, fit: LinearConstraint, limits: Limits) -> tuple[Indices, bool]:
    """The items that HiGHS takes, and whether its bound meets their true value."""
    values = knapsack.values
    n, carries = len(values), fit.A.shape[1] - len(values)
    unit = max(1.0, values.max() / _LARGEST_COST)
    result = milp(
        np.concatenate([-values / unit, np.zeros(carries)]),
        constraints=fit,
        integrality=1,
        bounds=Bounds(0, [1] * n + [n + 1] * carries),
        # Presolve discards plans that fit when sizes differ only in their last digits.
        options={"mip_rel_gap": 0, "presolve": False, "time_limit": limits.seconds_left()},
    )
    if result.x is None:
        return np.zeros(0, np.int64), False
    chosen = np.flatnonzero(result.x[:n] > 0.5)
    return chosen, bool(
        result.success and -result.mip_dual_bound * unit < values[chosen].sum() + 0.5
    )


def _digit_by_digit(knapsack: Knapsack) -> LinearConstraint:
    """The budget as long addition, a row a digit with integer carries between the rows.

    It admits exactly the plans that fit, with numbers too small for a tolerance to matter.
    """
    places = range(0, knapsack.capacity.bit_length(), _DIGIT_BITS)
    base = 2**_DIGIT_BITS
    digits: NDArray[np.int64] = np.array([(knapsack.weights >> place) % base for place in places])
    rows = len(places)
    carries = np.eye(rows, rows - 1, k=-1) - base * np.eye(rows, rows - 1)
    allowed = [(knapsack.capacity >> place) % base for place in places]
    return LinearConstraint(np.hstack([digits, carries]), ub=allowed)
