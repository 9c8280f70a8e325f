"""Both halves' rows in one buffer in main memory, and the search for k* between them."""

from __future__ import annotations

import mmap
from concurrent.futures import Executor

import numpy as np
from numpy.typing import NDArray

from .halves import Halves
from .kernels import Row, best_pair
from .recursion import Run
from .wavefront import fill_row

CELL_TYPES = (np.dtype(np.uint16), np.dtype(np.uint32), np.dtype(np.int64))
_LARGEST_CELLS = {cell: int(np.iinfo(cell).max) for cell in CELL_TYPES}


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
        return self._buffer[:size_bytes].view(cell)

    def _best_pair(self, left: Row, right: Row) -> int:
        run, count = self._run, len(left)
        block_cells = run.thresholds.block_updates

        def best_in_block(start: int) -> tuple[int, int]:
            run.limits.check_time()
            stop = min(start + block_cells, count)
            value, at = best_pair(left[start:stop], right[count - stop : count - start])
            return -value, start + at

        if left.nbytes > run.thresholds.cache_bytes:
            run.count(bytes_moved=2 * left.nbytes)
        starts = range(0, count, block_cells)
        if run.threads > 1 and len(starts) > 1:
            return min(self._pool.map(best_in_block, starts))[1]
        return min(map(best_in_block, starts))[1]


def _allocate(size_bytes: int, huge_pages: bool) -> NDArray[np.uint8]:
    if huge_pages:  # NumPy asks Linux for them on every array of 4 MiB or more
        return np.empty(size_bytes, np.uint8)
    pages = mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, np.uint8)
