"""Grouping a half's items into passes over its row, so as to move the least memory."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .halves import Half, Integers
from .recursion import Run

_UNCACHED_TRAFFIC = 2  # an update reads its target from main memory and writes it back
_LITTLE_TRAFFIC = 0.25  # below this, the arithmetic is the limit


@dataclass(frozen=True)
class Shape:
    size: int  # items
    traffic: float  # cells moved to or from main memory for each update, by the docs' model
    fold_lines: int = 0  # lines in a folded block; 0 where the pass goes straight down the row


@dataclass(frozen=True)
class Pass:
    items: slice
    depths: range
    shape: Shape


def plan_passes(half: Half, cell_bytes: int, threads: int, run: Run) -> list[Pass]:
    count, cache_cells = len(half.weights), run.thresholds.cache_bytes // cell_bytes
    most = run.thresholds.most_items_a_pass if run.ideas.shared_passes else 1
    if threads > 1:  # passes are what threads share out
        most = min(most, max(1, count // (4 * threads)))
    passes, first = [], 0
    while first < count:
        weights = half.weights[first : first + most]
        if half.top < cache_cells:
            shape = Shape(len(weights), traffic=0)
        else:
            length = len(_depths(half, first, 1))
            shape = _straight(weights, length, cache_cells, run)
            if run.ideas.folded_rows and shape.traffic > _LITTLE_TRAFFIC:
                # A thread trails the one before it by up to two blocks, and works in a third.
                blocks = 1 + 3 * (threads - 1)
                folded = _folded(weights, length // blocks, cache_cells, run)
                shape = min(shape, folded, key=lambda each: each.traffic)
        passes.append(
            Pass(slice(first, first + shape.size), _depths(half, first, shape.size), shape)
        )
        first += shape.size
    return passes


def _depths(half: Half, first: int, size: int) -> range:
    shallowest = max(0, int(half.reach[first]) - half.capacity)
    return range(shallowest, min(half.depth, int(half.reach[first + size - 1])) + 1)


def _straight(weights: Integers, length: int, cache_cells: int, run: Run) -> Shape:
    """Items trail each other by their weights, so a pass works in a window of their sum."""
    size = int(weights.cumsum().searchsorted(cache_cells, side="right"))
    if size > 0:
        return Shape(size, _UNCACHED_TRAFFIC * min(1, 1 / size + int(weights[0]) / length))
    # No target stays cached, but each item's source does, except the first's.
    size = min(run.thresholds.chained_items, len(weights))
    return Shape(size, _UNCACHED_TRAFFIC + 1 / size)


def _folded(weights: Integers, longest_block: int, cache_cells: int, run: Run) -> Shape:
    """The best of each number of leading items. A fold caches only their weights' differences."""
    thresholds = run.thresholds
    weights = weights[: thresholds.most_folded]
    sizes = np.arange(1, len(weights) + 1)
    period = np.minimum.accumulate(weights)
    spread = np.maximum.accumulate(weights) - period
    lines = np.minimum.reduce(
        [
            np.minimum(longest_block, thresholds.fold_updates // sizes) // period,
            cache_cells // (weights.cumsum() - sizes * period + 1),
            period // (spread + 1),
        ]
    ).clip(1, thresholds.most_folded)
    corner_share = (lines - 1) * spread / (2 * period)
    traffic = _UNCACHED_TRAFFIC * (1 / sizes + 1 / lines + corner_share)
    traffic[lines == 1] = np.inf  # not a fold at all
    best = int(traffic.argmin())
    return Shape(best + 1, float(traffic[best]), int(lines[best]))
