"""The search for the largest size that fits, in few measurements: each one costs a compilation."""

from __future__ import annotations

import math
from collections.abc import Callable

# A probe far beyond those measured could exhaust the machine, if memory grows faster than linearly.
_MOST_GROWTH = 8


def largest_size(probe: Callable[[int], tuple[float, bool]], most: int) -> int:
    """`probe(size)` gives the peak as a share of the budget, and whether it fits. 0 if none does.

    It starts at 2, since a batch of one is a special case to Dynamo and an error to batch norm.
    """
    fitting, too_large, size = 0, most + 1, min(2, most)
    shares: dict[int, float] = {}
    gaps = [math.inf, math.inf]
    while True:
        shares[size], fits = probe(size)
        fitting, too_large = (size, too_large) if fits else (fitting, size)
        if too_large - fitting == 1:
            return fitting
        gaps.append(too_large - fitting if too_large <= most else math.inf)
        stalled = gaps[-1] > gaps[-3] / 2
        guess = None if stalled else _secant(shares, fitting, too_large)
        size = (fitting + too_large) // 2 if guess is None else guess
        size = max(min(size, too_large - 1, _MOST_GROWTH * fitting), fitting + 1)


def _secant(shares: dict[int, float], fitting: int, too_large: int) -> int | None:
    """Where the line through the two measurements around the answer meets the budget.

    Until one is too large, it goes through the largest two. Smaller sizes would mislead, since
    their plans may split nothing, and so come as near to the budget as a far larger size does.
    """
    ends = [fitting, too_large] if too_large in shares else sorted(shares)[-2:]
    if len(ends) < 2 or not fitting:
        return None
    low, high = ends
    slope = (shares[high] - shares[low]) / (high - low)
    return math.floor(low + (1 - shares[low]) / slope) if 0 < slope < math.inf else None
