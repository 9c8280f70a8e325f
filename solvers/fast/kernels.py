"""The compiled loops.

A row is updated in place from the top down, so a cell is read as a source before it is replaced.
Positions are given as a depth below each item's reach. At one depth, the cells that an item
writes are exactly those that the next item reads as its source, so a tile of depths can pass
through many items while it sits in the core's own cache.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from ..jit import kernel
from .halves import Integers

Row = NDArray[Any]

VECTOR_BYTES = 64  # a cache line; LLVM splits it into the registers that the processor has
_STREAMS = 4
_LEAST_STREAMED_BYTES = 2**15  # shorter streams end before the prefetcher has caught on
_SPLIT_BLOCK_CELLS = 1024


def _vector_update(_: Any, row: Any, cell: Any, weight: Any, value: Any) -> Any:
    """row[cell + i] = max(row[cell + i], row[cell + i - weight] + value) for one vector of i.

    Written as vector operations because LLVM will not vectorise a loop whose source may overlap
    its target. Both loads come before the store, so any weight is safe.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, at, shift, gain = arguments
        cells = context.make_array(row)(context, builder, array).data
        cell_bytes = row.dtype.bitwidth // 8
        vector = ir.VectorType(context.get_data_type(row.dtype), VECTOR_BYTES // cell_bytes)
        target, source = (
            builder.bitcast(builder.gep(cells, [index]), vector.as_pointer())
            for index in (at, builder.sub(at, shift))
        )
        gain = context.cast(builder, gain, value, row.dtype)
        gains = ir.Constant(vector, None)
        for lane in range(vector.count):
            gains = builder.insert_element(gains, gain, ir.IntType(32)(lane))
        without = builder.load(target, align=cell_bytes)
        with_item = builder.add(builder.load(source, align=cell_bytes), gains)
        if cell_bytes < 8:
            is_better = builder.icmp_unsigned(">", with_item, without)
            best = builder.select(is_better, with_item, without)
        else:
            # AVX2 has no 8-byte maximum, and LLVM turns a select into a masked store, which is
            # slow on AMD. So add the improvement, or zero.
            change, zeros = builder.sub(with_item, without), ir.Constant(vector, None)
            is_better = builder.icmp_signed(">", change, zeros)
            best = builder.add(without, builder.select(is_better, change, zeros))
        builder.store(best, target, align=cell_bytes)

    return types.void(row, types.int64, types.int64, value), generate


_update_vector = intrinsic(_vector_update)


@kernel
def _update_cells(row: Row, low: int, high: int, weight: int, value: int) -> None:
    """Offer one item to the cells from high - 1 down to low."""
    lanes = VECTOR_BYTES // row.itemsize
    # Single cells down to a line's boundary, so that no vector store straddles two lines.
    past_line = (np.int64(row.ctypes.data) // row.itemsize + high) % lanes
    vectors_high = max(low, high - int(past_line))
    vectors_low = low + (vectors_high - low) % lanes
    for cell in range(high - 1, vectors_high - 1, -1):
        row[cell] = max(row[cell], row[cell - weight] + value)
    if (high - low) * row.itemsize >= _LEAST_STREAMED_BYTES and high - low <= weight:
        # No source is a target, so order is free, and several streams hide more memory latency.
        part = (vectors_high - vectors_low) // (_STREAMS * lanes) * lanes
        vectors_high -= _STREAMS * part
        for cell in range(vectors_high, vectors_high + part, lanes):
            for stream in range(_STREAMS):
                _update_vector(row, cell + stream * part, weight, value)
    for cell in range(vectors_high - lanes, vectors_low - 1, -lanes):
        _update_vector(row, cell, weight, value)
    for cell in range(vectors_low - 1, low - 1, -1):
        row[cell] = max(row[cell], row[cell - weight] + value)


@kernel
def update_tiles(
    row: Row,
    weights: Integers,
    values: Integers,
    reach: Integers,
    earlier_value: Integers,
    tiles: Integers,
) -> int:
    """Take these items through each (start, stop) of depths, and count the cells updated."""
    updates = 0
    for tile in range(len(tiles)):
        for item in range(len(weights)):
            weight, all_earlier = weights[item], earlier_value[item]
            low = max(reach[item] - tiles[tile, 1] + 1, 0)
            high = min(reach[item] - tiles[tile, 0] + 1, len(row))
            # Above the last item's reach, all earlier items fit.
            for cell in range(max(low, reach[item] - weight + 1), high):
                row[np.uint64(cell)] = all_earlier
            low = max(low, weight)
            if low < high:
                _update_cells(row, low, high, weight, values[item])
                updates += high - low
    return updates


@kernel
def best_pair(left: Row, right: Row) -> tuple[int, int]:
    """The largest left[k] + right[-1 - k], and the least k that gives it."""
    count = len(left)
    best, best_at = -1, 0
    for start in range(0, count, _SPLIT_BLOCK_CELLS):
        # A bare maximum over unsigned indices vectorises; one that tracks its place does not.
        largest = -1
        for k in range(start, min(start + _SPLIT_BLOCK_CELLS, count)):
            largest = max(largest, np.int64(left[np.uint64(k)]) + right[np.uint64(count - 1 - k)])
        if largest > best:
            best, best_at = largest, start
    while np.int64(left[best_at]) + right[count - 1 - best_at] != best:
        best_at += 1
    return best, best_at


@kernel
def choose_from_table(weights: Integers, values: Integers, capacity: int) -> NDArray[np.bool_]:
    """Solve a small subproblem outright, from a table of whether each item improved each cell."""
    improves = np.zeros((len(weights), capacity + 1), np.bool_)
    row, with_item = np.zeros(capacity + 1, np.int64), np.empty(capacity + 1, np.int64)
    for item in range(len(weights)):
        value, target, improved = (
            values[item],
            row[weights[item] :],
            improves[item, weights[item] :],
        )
        for cell in range(len(target)):
            with_item[cell] = row[cell] + value
        for cell in range(len(target)):
            improved[cell] = with_item[cell] > target[cell]
            target[cell] = max(with_item[cell], target[cell])
    taken = np.zeros(len(weights), np.bool_)
    for item in range(len(weights) - 1, -1, -1):
        if improves[item, capacity]:
            taken[item] = True
            capacity -= weights[item]
    return taken
