"""The inner loop: decide one piece for every state.

A state is a row (weight, value, trail): the greedy plan with some decided pieces flipped, perhaps
over capacity. Rows rise strictly in weight and in value, so none dominates another. Invariant: if
a wanted plan exists, some row becomes one by flipping only *free* (undecided) pieces.

A step is two passes in order of weight, with no branch that depends on a single row: a merge, and
a sweep of the linear relaxation. Bounds are compared in 128 bits, so nothing is rounded.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..jit import kernel, pick, product_less
from ..problem import Indices

Rows = NDArray[np.int64]
WEIGHT, VALUE, TRAIL = 0, 1, 2
# The free pieces are a doubly linked list. It starts at -1 and ends at the number of pieces.
_PREVIOUS, _NEXT = 0, 1
# The fields of `progress`. EDGE is the first free piece that the greedy plan leaves out.
COUNT, POSITION, EDGE, WORK, BEST_VALUE, BEST_TRAIL = range(6)
_STEP_WORK = 16  # what a step costs apart from its rows


@kernel
def all_free(piece_count: int) -> Rows:
    links = np.empty((piece_count + 1, 2), np.int64)
    for piece in range(piece_count + 1):
        links[piece, _PREVIOUS], links[piece, _NEXT] = piece - 1, piece + 1
    return links


@kernel
def advance(
    rows: Rows,
    spare: Rows,
    progress: Indices,
    links: Rows,
    sequence: Indices,
    decided: Indices,
    weights: Indices,
    values: Indices,
    greedy: tuple[int, int, int, int],
    first_bit: int,
    slack: int,
    most_work: int,
    most_rows: int,
) -> int:
    """Take pieces from `sequence` until a limit is reached, and return how many became steps.

    Those are listed in `decided`, whose length is a limit too. The rest could not pay for a flip.
    """
    split, capacity, greedy_weight, greedy_value = greedy
    steps = 0
    while (
        steps < len(decided)
        and progress[POSITION] < len(sequence)
        and 0 < progress[COUNT] <= most_rows
        and progress[WORK] < most_work
    ):
        piece = sequence[progress[POSITION]]
        progress[POSITION] += 1
        before, after = links[piece, _PREVIOUS], links[piece, _NEXT]
        links[after, _PREVIOUS] = before
        if before >= 0:
            links[before, _NEXT] = after
        if piece == progress[EDGE]:
            progress[EDGE] = after

        sign = -1 if piece < split else 1
        weight, value = sign * weights[piece], sign * values[piece]
        room = capacity - (greedy_weight + weight)
        lacking = progress[BEST_VALUE] + slack + 1 - (greedy_value + value)
        if product_less(room, values[split], lacking, weights[split]):
            continue

        merged = _merge(rows, progress[COUNT], weight, value, 1 << (first_bit + steps), spare)
        decided[steps] = piece
        steps += 1
        progress[WORK] += merged + _STEP_WORK
        _note_best(spare, merged, capacity, progress)
        wanted = progress[BEST_VALUE] + slack + 1
        progress[COUNT] = _prune(
            spare, merged, weights, values, links, progress[EDGE], capacity, wanted, rows
        )
    return steps


@kernel
def _merge(rows: Rows, count: int, weight: int, value: int, bit: int, merged: Rows) -> int:
    """The undominated among `rows` and their flipped copies."""
    assert rows.shape[1] == merged.shape[1] == 3  # makes the stride a constant
    # Name the two lists by which is lighter: that one always runs out first.
    light_weight, light_value, light_bit = (weight, value, bit) if weight < 0 else (0, 0, 0)
    heavy_weight, heavy_value, heavy_bit = (0, 0, 0) if weight < 0 else (weight, value, bit)
    light = heavy = size = np.uint64(0)  # unsigned, which spares Numba's test for negative indices
    highest = -1
    while light < np.uint64(count):
        weight_a, value_a = rows[light, WEIGHT] + light_weight, rows[light, VALUE] + light_value
        weight_b, value_b = rows[heavy, WEIGHT] + heavy_weight, rows[heavy, VALUE] + heavy_value
        trail_a, trail_b = rows[light, TRAIL] | light_bit, rows[heavy, TRAIL] | heavy_bit
        is_a = weight_a - (value_a >= value_b) < weight_b
        next_value = pick(is_a, value_a, value_b)
        merged[size, WEIGHT] = min(weight_a, weight_b)
        merged[size, VALUE] = next_value
        merged[size, TRAIL] = pick(is_a, trail_a, trail_b)
        size += np.uint64(next_value > highest)
        highest = max(highest, next_value)
        light += np.uint64(weight_a <= weight_b)
        heavy += np.uint64(weight_b <= weight_a)
    for row in range(np.int64(heavy), count):
        merged[size, WEIGHT] = rows[row, WEIGHT] + heavy_weight
        merged[size, VALUE] = rows[row, VALUE] + heavy_value
        merged[size, TRAIL] = rows[row, TRAIL] | heavy_bit
        size += np.uint64(rows[row, VALUE] + heavy_value > highest)
    return int(np.int64(size))


@kernel
def _note_best(rows: Rows, count: int, capacity: int, progress: Indices) -> None:
    fitting, too_heavy = -1, count
    while too_heavy - fitting > 1:
        middle = (fitting + too_heavy) // 2
        if rows[middle, WEIGHT] <= capacity:
            fitting = middle
        else:
            too_heavy = middle
    if fitting >= 0 and rows[fitting, VALUE] > progress[BEST_VALUE]:
        progress[BEST_VALUE], progress[BEST_TRAIL] = rows[fitting, VALUE], rows[fitting, TRAIL]


@kernel
def _prune(
    rows: Rows,
    count: int,
    weights: Indices,
    values: Indices,
    links: Rows,
    edge: int,
    capacity: int,
    wanted: int,
    kept: Rows,
) -> int:
    """Keep the rows that reach `wanted` if free pieces may be cut.

    The relaxation takes every free piece before `cut` and a share of that one. Heavier rows have
    less room, so after the first row `cut` only moves back.
    """
    assert rows.shape[1] == kept.shape[1] == 3
    cut, added_weight, added_value = edge, 0, 0
    while cut < len(weights) and rows[0, WEIGHT] + added_weight + weights[cut] <= capacity:
        added_weight, added_value = added_weight + weights[cut], added_value + values[cut]
        cut = links[cut, _NEXT]
    cut_weight, cut_value = (weights[cut], values[cut]) if cut < len(weights) else (1, 0)

    size = np.uint64(0)
    for row in range(np.uint64(count)):
        weight, value = rows[row, WEIGHT], rows[row, VALUE]
        while weight + added_weight > capacity:
            cut = links[cut, _PREVIOUS]
            if cut < 0:
                return int(np.int64(size))
            cut_weight, cut_value = weights[cut], values[cut]
            added_weight, added_value = added_weight - cut_weight, added_value - cut_value
        kept[size, WEIGHT], kept[size, VALUE], kept[size, TRAIL] = weight, value, rows[row, TRAIL]
        room, lacking = capacity - (weight + added_weight), wanted - (value + added_value)
        size += np.uint64(not product_less(room, cut_value, lacking, cut_weight))
    return int(np.int64(size))
