"""Items by value per weight, exactly, and the same on every machine.

NumPy's vectorised sort of the float ratios does nearly all of it. Only runs of ratios too close
for a float to tell are sorted again, in integers.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..jit import kernel, product_less
from ..problem import Indices

_FLOAT_NOISE = 1e-15
_SCRAMBLE = 0x5851F42D4C957F2D  # odd, so that distinct weights stay distinct


def by_exact_density(weights: Indices, values: Indices) -> Indices:
    """Densest first. Equal items are neighbours; other ties are shuffled, because a core of
    unlike weights reaches more totals than a core of like ones."""
    price = weights / values
    order = price.argsort()
    _settle_close_runs(order, price, weights, values)
    return order


@kernel
def _settle_close_runs(
    order: Indices, price: NDArray[np.float64], weights: Indices, values: Indices
) -> None:
    scratch = np.empty(len(order), np.int64)
    start = 0
    for end in range(1, len(order) + 1):
        if end == len(order) or price[order[end]] > price[order[end - 1]] * (1 + _FLOAT_NOISE):
            if end - start > 1:
                _merge_sort(order[start:end], scratch, weights, values)
            start = end


@kernel
def _merge_sort(run: Indices, scratch: Indices, weights: Indices, values: Indices) -> None:
    width = 1
    while width < len(run):
        for start in range(0, len(run), 2 * width):
            middle, end = min(start + width, len(run)), min(start + 2 * width, len(run))
            left, right = start, middle
            for place in range(start, end):
                from_left = right == end
                if left < middle and right < end:
                    a, b = run[left], run[right]
                    from_left = _precedes(weights[a], values[a], weights[b], values[b], a < b)
                scratch[place] = run[left if from_left else right]
                left += from_left
                right += not from_left
        for place in range(len(run)):
            run[place] = scratch[place]
        width *= 2


@kernel
def _precedes(weight: int, value: int, other_weight: int, other_value: int, if_equal: bool) -> bool:
    if product_less(other_value, weight, value, other_weight):
        return True
    if product_less(value, other_weight, other_value, weight):
        return False
    return if_equal if weight == other_weight else weight * _SCRAMBLE < other_weight * _SCRAMBLE
