"""Meeting in the middle: the core's states, joined with flips of pieces outside the core.

Two lists of m states stand for m² plans, and one pass finds the best of them. That soon fills the
capacity exactly where it can be filled; and if the second list decides every piece left, the best
pair is optimal.
"""

from __future__ import annotations

import contextlib

import numpy as np

from ..jit import kernel
from ..limits import Limits
from ..problem import Indices
from .incumbent import Incumbent
from .pieces import Pieces
from .states import States
from .steps import Rows

_SHUFFLE = 0x9E3779B1


def pair_with_one_flip(core: States, pieces: Pieces, outside: Indices, best: Incumbent) -> None:
    signs = pieces.signs(outside)
    rows = np.empty((len(outside), 3), np.int64)
    rows[:, 0] = pieces.greedy_weight + signs * pieces.weights[outside]
    rows[:, 1] = pieces.greedy_value + signs * pieces.values[outside]
    rows[:, 2] = outside
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    value, trail, piece = _join(core.rows, rows, pieces)
    if value > best.value:
        best.offer(value, [*core.history.taken(trail), piece])


def pair_with_states(
    core: States, pieces: Pieces, outside: Indices, best: Incumbent, work: int, limits: Limits
) -> None:
    """`outside` holds every piece that is not in the core and may be worth a flip."""
    partner = States(pieces, outside, limits, core.used_bytes)
    with contextlib.suppress(MemoryError):  # a short list pairs as well
        partner.grow(best, work, most_states=2 * len(core))
    value, trail, partner_trail = _join(core.rows, partner.rows, pieces)
    if value > best.value:
        best.offer(value, core.history.taken(trail) + partner.history.taken(partner_trail))
    if partner.is_finished:
        best.prove()


def scattered(outside: Indices, seed: int) -> Indices:
    """A fixed shuffle. Pieces far from the split make moves that those near it cannot."""
    mixed = (outside + seed) * _SHUFFLE % 2**32
    return outside[np.argsort((mixed ^ mixed >> 15) * _SHUFFLE % 2**32, kind="stable")]


def _join(first: Rows, second: Rows, pieces: Pieces) -> tuple[int, int, int]:
    return _best_pair(first, second, pieces.capacity, pieces.greedy_weight, pieces.greedy_value)


@kernel
def _best_pair(
    first: Rows, second: Rows, capacity: int, greedy_weight: int, greedy_value: int
) -> tuple[int, int, int]:
    """The value and both trails. Both lists rise in weight, and `first` in value too."""
    best, match = (0, 0, 0), len(first) - 1
    for row in range(len(second)):
        while match >= 0 and first[match, 0] - greedy_weight + second[row, 0] > capacity:
            match -= 1
        if match < 0:
            break
        value = first[match, 1] - greedy_value + second[row, 1]
        if value > best[0]:
            best = (value, first[match, 2], second[row, 2])
    return best
