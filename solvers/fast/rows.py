"""Both halves' rows in one buffer in main memory, and the search for k* between them."""

from __future__ import annotations

import mmap
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from .halves import Halves
from .kernels import Row, best_pair
from .recursion import Run
from .wavefront import fill_row

CELL_TYPES = (np.dtype(np.uint16), np.dtype(np.uint32), np.dtype(np.int64))
_LARGEST_CELLS = {cell: int(np.iinfo(cell).max) for cell in CELL_TYPES}
_TOUCH_BLOCK_BYTES = 2**24

Result = TypeVar("Result")


class HostRows:
    def __init__(self, run: Run, pool: Executor) -> None:
        self._run, self._pool = run, pool
        self._buffer: NDArray[np.uint8] = np.empty(0, np.uint8)

    def best_split(self, halves: Halves) -> int:
        left, right = halves.left, halves.right
        # The right row is filled second, and may cover the left's cells below its band.
        offset = max(0, right.top + 1 - left.bottom)
        cells = self._cells(offset + left.top + 1, halves.largest_value)
        left_row, right_row = cells[offset:], cells[: right.top + 1]
        fill_row(left_row, left, self._run, self._pool)
        fill_row(right_row, right, self._run, self._pool)
        return left.bottom + self._best_pair(left_row[left.bottom :], right_row[right.bottom :])

    def _cells(self, count: int, largest_value: int) -> Row:
        types = CELL_TYPES if self._run.ideas.narrow_cells else CELL_TYPES[-1:]
        cell = next(each for each in types if largest_value <= _LARGEST_CELLS[each])
        size_bytes = count * cell.itemsize
        if size_bytes > len(self._buffer):  # seldom true after the first subproblem
            self._buffer = np.empty(0, np.uint8)
            self._run.limits.require(size_bytes, "hirschberg-fast's buffer of rows")
            self._buffer = _allocate(size_bytes, self._run.ideas.huge_pages)
            self._touch_pages()
        return self._buffer[:size_bytes].view(cell)

    def _touch_pages(self) -> None:
        """Share out the page faults. Left to the passes, each would hold up all the threads."""

        def touch(block: slice) -> None:
            self._buffer[block][:: mmap.PAGESIZE].fill(0)

        self._map_blocks(touch, len(self._buffer), _TOUCH_BLOCK_BYTES)

    def _best_pair(self, left: Row, right: Row) -> int:
        thresholds, count = self._run.thresholds, len(left)

        def best_in_block(block: slice) -> tuple[int, int]:
            value, at = best_pair(left[block], right[count - block.stop : count - block.start])
            return -value, block.start + at

        if left.nbytes > thresholds.cache_bytes:
            self._run.count(bytes_moved=2 * left.nbytes)
        return min(self._map_blocks(best_in_block, count, thresholds.block_updates))[1]

    def _map_blocks(
        self, function: Callable[[slice], Result], length: int, block_length: int
    ) -> list[Result]:
        def on_block(start: int) -> Result:
            self._run.limits.check_time()
            return function(slice(start, min(start + block_length, length)))

        starts = range(0, length, block_length)
        threaded = self._run.threads > 1 and len(starts) > 1
        return list(self._pool.map(on_block, starts) if threaded else map(on_block, starts))


def _allocate(size_bytes: int, huge_pages: bool) -> NDArray[np.uint8]:
    if huge_pages:  # NumPy asks Linux for them on every array of 4 MiB or more
        return np.empty(size_bytes, np.uint8)
    pages = mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, np.uint8)
