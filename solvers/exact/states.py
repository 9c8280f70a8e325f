"""A list of undominated states, grown piece by piece within the limits."""

from __future__ import annotations

import numpy as np

from ..limits import Limits, MemoryRefusedError
from ..problem import Indices
from . import steps
from .history import BLOCK_STEPS, History
from .incumbent import Incumbent
from .pieces import Pieces
from .steps import BEST_TRAIL, BEST_VALUE, COUNT, POSITION, TRAIL, WORK, Rows

# Compiled code hears neither the clock nor Ctrl-C. These two keep each call well under a second.
MOST_STATES = 2**23
_WORK_PER_CALL = 2**22
_FIRST_ROWS = 1024
_BYTES_PER_ROW = 2 * 3 * 8  # in the list and in the spare


class States:
    def __init__(
        self, pieces: Pieces, sequence: Indices, limits: Limits, other_bytes: int = 0
    ) -> None:
        """Pieces are decided in the order of `sequence`. `other_bytes` are in use elsewhere."""
        self.history = History()
        self._pieces, self._sequence, self._limits = pieces, sequence, limits
        self._links = steps.all_free(len(pieces.weights))
        self._other_bytes = other_bytes
        self._progress = np.array([1, 0, pieces.split, 0, 0, 0], np.int64)
        self._rows = self._spare = np.array([[pieces.greedy_weight, pieces.greedy_value, 0]])

    def __len__(self) -> int:
        return int(self._progress[COUNT])

    @property
    def rows(self) -> Rows:
        return self._rows[: len(self)]

    @property
    def work(self) -> int:
        """About how many states all steps have made. It stands in for time, and repeats."""
        return int(self._progress[WORK])

    @property
    def undecided(self) -> Indices:
        return self._sequence[self._progress[POSITION] :]

    @property
    def is_finished(self) -> bool:
        return len(self) == 0 or self._progress[POSITION] == len(self._sequence)

    @property
    def used_bytes(self) -> int:
        return len(self._rows) * _BYTES_PER_ROW + self.history.stored_bytes

    def grow(self, best: Incumbent, most_work: int, most_states: int = 2 * MOST_STATES) -> None:
        """Step until finished or past either amount. At a limit, raise and stay usable."""
        while not (self.is_finished or best.is_proved):
            if self.work >= most_work or len(self) > most_states:
                return
            self._limits.check_time()
            self._make_room()
            self._advance(best, most_work, most_states)

    def _make_room(self) -> None:
        if self.history.open_steps == BLOCK_STEPS:
            self._require(self.used_bytes + 16 * len(self))
            self.history.close_block(self.rows[:, TRAIL])
        if 2 * len(self) <= len(self._rows):
            return
        if len(self) > MOST_STATES:
            needed, most = (2 * _BYTES_PER_ROW * count for count in (len(self), MOST_STATES))
            raise MemoryRefusedError("the list of states", needed, most)
        size = min(max(3 * len(self), _FIRST_ROWS), 2 * MOST_STATES)
        self._require(size * _BYTES_PER_ROW + self.history.stored_bytes)
        self._spare = np.empty((size, 3), np.int64)
        self._spare[: len(self)] = self.rows
        self._rows = self._spare
        self._spare = np.empty((size, 3), np.int64)

    def _require(self, own_bytes: int) -> None:
        self._limits.require(own_bytes + self._other_bytes, "the list of states")

    def _advance(self, best: Incumbent, most_work: int, most_states: int) -> None:
        pieces, progress, first_bit = self._pieces, self._progress, self.history.open_steps
        decided = np.empty(BLOCK_STEPS - first_bit, np.int64)
        progress[BEST_VALUE] = best.value
        count = steps.advance(
            self._rows,
            self._spare,
            progress,
            self._links,
            self._sequence,
            decided,
            pieces.weights,
            pieces.values,
            (pieces.split, pieces.capacity, pieces.greedy_weight, pieces.greedy_value),
            first_bit,
            best.slack,
            min(most_work, self.work + _WORK_PER_CALL),
            min(most_states, len(self._rows) // 2),
        )
        self.history.steps += decided[:count].tolist()
        if progress[BEST_VALUE] > best.value:
            best.offer(int(progress[BEST_VALUE]), self.history.taken(int(progress[BEST_TRAIL])))
