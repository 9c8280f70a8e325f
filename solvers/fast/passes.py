"""Grouping a half's items into passes over its row, and the memory traffic of each."""

from __future__ import annotations

from dataclasses import dataclass

from .halves import Half
from .recursion import Run


@dataclass(frozen=True)
class Pass:
    items: slice
    depths: range
    stays_in_cache: bool  # a cell is still cached when the pass's next item comes to it


def plan_passes(half: Half, cell_bytes: int, threads: int, run: Run) -> list[Pass]:
    """A pass's items trail each other by their weights, so it works in a window of their sum."""
    thresholds, count = run.thresholds, len(half.weights)
    cache_cells = thresholds.cache_bytes // cell_bytes
    most = thresholds.most_items_a_pass if run.ideas.shared_passes else 1
    if threads > 1:  # passes are what threads share out
        most = min(most, max(1, count // (4 * threads)))
    passes, first = [], 0
    while first < count:
        reach = half.reach[first : first + most]
        below = int(reach[0] - half.weights[first])
        cached = int((reach - below).searchsorted(cache_cells, side="right"))
        if half.top < cache_cells:
            cached = len(reach)
        size = cached if cached > 1 else min(thresholds.chained_items, len(reach))
        shallowest = max(0, int(reach[0]) - half.capacity)
        deepest = min(half.depth, int(reach[size - 1]))
        passes.append(
            Pass(slice(first, first + size), range(shallowest, deepest + 1), size <= cached)
        )
        first += size
    return passes


def cells_moved(half: Half, one_pass: Pass, updates: int) -> int:
    """Cells read from main memory plus cells written to it, by the model in the docs."""
    size = one_pass.items.stop - one_pass.items.start
    if not one_pass.stays_in_cache:
        # Each update reads and writes its target. Only the first item's source is not cached.
        return 2 * updates + updates // size
    reach = half.reach[one_pass.items]
    span = min(int(reach[-1]), half.capacity) - max(int(reach[0]) - half.depth, 0) + 1
    return 2 * min(span, updates)
