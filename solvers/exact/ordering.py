"""Items by density, which is value per weight: finding the break, and sorting exactly."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..jit import pick, product_less, subroutine
from ..problem import Indices

Floats = NDArray[np.float64]
_SCRAMBLE = 0x5851F42D4C957F2D  # odd, so that distinct weights stay distinct
_ROUNDING_STEPS = 16  # two densities, each rounded three times, move by fewer floats than this


@subroutine
def break_density(densities: Floats, weights: Indices, capacity: int) -> float:
    """The density at which the densest items stop fitting, or 0 if they all fit.

    Quickselect, in linear time on average, with no branch that depends on a single item.
    """
    count = len(weights)
    kept_densities, kept_weights = np.empty(count, np.float64), np.empty(count, np.int64)
    draw = 1
    while count:
        draw = draw * _SCRAMBLE + 1
        first = (draw >> 1 & 2**62 - 1) % count
        a, b = densities[first], densities[(first + count // 3) % count]
        pivot = max(min(a, b), min(max(a, b), densities[(first + 2 * count // 3) % count]))
        above = level = 0
        for item in range(count):
            above += weights[item] * (densities[item] > pivot)
            level += weights[item] * (densities[item] == pivot)
        if above <= capacity < above + level:
            return float(pivot)
        side = 1.0
        if above <= capacity:
            side, capacity = -1.0, capacity - above - level
        size = np.uint64(0)
        for item in range(count):
            density = densities[item]
            kept_densities[size], kept_weights[size] = density, weights[item]
            size += np.uint64(side * density > side * pivot)
        densities, weights, count = kept_densities, kept_weights, int(np.int64(size))
    return 0.0


@subroutine
def by_exact_density(weights: Indices, values: Indices) -> Indices:
    """A merge sort of distinct items, densest first. Ties are shuffled, because a core of unlike
    weights reaches more totals than a core of like ones."""
    count = np.uint64(len(weights))
    order, merged = np.empty(len(weights), np.int64), np.empty(len(weights), np.int64)
    keys, merged_keys = np.empty(len(weights), np.int64), np.empty(len(weights), np.int64)
    densities = keys.view(np.float64)  # the bits of positive floats rise as the floats do
    for item in range(len(weights)):
        order[item], densities[item] = item, values[item] / weights[item]
    width = one = np.uint64(1)
    scramble = np.uint64(_SCRAMBLE)  # signed products may not wrap, so LLVM would cancel it
    while width < count:
        start = np.uint64(0)
        while start < count:
            middle, end = min(start + width, count), min(start + width + width, count)
            left, right = start, middle
            while left < middle and right < end:
                a, b = np.uint64(order[left]), np.uint64(order[right])
                key_a, key_b = keys[left], keys[right]
                is_a = key_a > key_b
                if abs(key_a - key_b) <= _ROUNDING_STEPS:
                    denser = product_less(values[b], weights[a], values[a], weights[b])
                    sparser = product_less(values[a], weights[b], values[b], weights[a])
                    by_chance = np.uint64(weights[a]) * scramble < np.uint64(weights[b]) * scramble
                    is_a = denser | (bool(by_chance) & (not sparser))
                merged[left + right - middle] = pick(is_a, a, b)
                merged_keys[left + right - middle] = pick(is_a, key_a, key_b)
                left, right = left + np.uint64(is_a), right + one - np.uint64(is_a)
            rest = left if left < middle else right
            for place in range(left + right - middle, end):
                merged[place], merged_keys[place] = order[rest], keys[rest]
                rest += one
            start = end
        order, merged, width = merged, order, width + width
        keys, merged_keys = merged_keys, keys
    return order
