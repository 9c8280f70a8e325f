"""Every undominated state, with no capacity and no bound: the frontier's inner loop.

Unlike the search it works on the caller's own kind of number, so that a float far smaller than
the total keeps its precision at the small budgets where it matters.
"""

from __future__ import annotations

import numpy as np

from ..jit import kernel
from ..problem import Amounts, Indices, Number

Points = tuple[Amounts, Amounts, Indices]  # sizes, values and trails, by rising size


def with_piece(points: Points, size: Number, value: Number, bit: int, least_gain: float) -> Points:
    """A point stays only if it gains more than `least_gain`, as a share, on the last that did."""
    sizes, values, trails = (np.empty(2 * len(column), column.dtype) for column in points)
    count = _merge(*points, size, value, bit, least_gain, sizes, values, trails)
    return sizes[:count], values[:count], trails[:count]


@kernel
def _merge(
    sizes: Amounts,
    values: Amounts,
    trails: Indices,
    size: Number,
    value: Number,
    bit: int,
    least_gain: float,
    new_sizes: Amounts,
    new_values: Amounts,
    new_trails: Indices,
) -> int:
    without = within = count = 0
    while within < len(sizes):
        next_size, next_value = sizes[within] + size, values[within] + value
        if without < len(sizes) and sizes[without] < next_size:
            next_size, next_value, trail = sizes[without], values[without], trails[without]
            without += 1
        elif without < len(sizes) and sizes[without] == next_size:
            trail = trails[without] if values[without] >= next_value else trails[within] | bit
            next_value = max(next_value, values[without])
            without, within = without + 1, within + 1
        else:
            trail = trails[within] | bit
            within += 1
        if count == 0 or next_value - new_values[count - 1] > least_gain * new_values[count - 1]:
            new_sizes[count], new_values[count], new_trails[count] = next_size, next_value, trail
            count += 1
    return count
