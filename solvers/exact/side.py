"""The search for the plans that one relaxation covers: all plans, or one side of a disjunction."""

from __future__ import annotations

import contextlib
import sys

from ..limits import MemoryRefusedError
from ..problem import Indices
from . import pairing
from .bounds.disjunctions import Disjunctions
from .bounds.relaxation import Relaxation
from .bounds.simplex import LinearProgram
from .incumbent import Incumbent
from .resources import Resources
from .states.state_list import StateList


class SideSearch:
    def __init__(
        self,
        program: LinearProgram | None,
        relaxation: Relaxation,
        best: Incumbent,
        resources: Resources,
    ) -> None:
        """With no program, it is the search for all plans."""
        self._program = program
        self._disjunctions: Disjunctions | None = None
        self.relaxation, self._best, self._resources = relaxation, best, resources
        self._core: StateList | None = None
        self._is_exhausted = self.is_out_of_memory = False

    @property
    def is_settled(self) -> bool:
        """No wanted plan is left on this side."""
        best = self._best
        return self._is_exhausted or self.relaxation.bound < best.wanted or best.is_proved

    def _open_pieces(self, among: Indices) -> Indices:
        return self.relaxation.worth_flipping(among, self._best.wanted)

    def _new_list(self, sequence: Indices, rising_losses: bool = False) -> StateList:
        free = self._open_pieces(self.relaxation.pieces.outward)
        given = self.relaxation, sequence, self._best, self._resources
        return StateList(*given, free_pieces=free, rising_losses=rising_losses)

    def grow_core(self, work: int, most_states: int = sys.maxsize) -> None:
        """The *core* is the list over the pieces that are likeliest to be flipped."""
        if self.is_settled:
            return
        if self._core is None:
            sequence = self._open_pieces(self.relaxation.pieces.outward)
            if has_losses := self.relaxation.loss_unit > 0:
                sequence = self.relaxation.by_rising_loss(sequence)
            given = self.relaxation, sequence, self._best, self._resources
            self._core = StateList(*given, rising_losses=has_losses)
        try:
            self._core.grow(work, most_states)
        except MemoryRefusedError:
            self.is_out_of_memory = True
        self._is_exhausted = self._core.is_finished
        if not self.is_settled:
            outside = self._open_pieces(self._core.undecided)
            pairing.pair_with_one_flip(self._core, outside, self._best)

    def split(self, work: int, core_work: int) -> list[SideSearch]:
        """The sides that replace this one, each with its core grown: itself, or tighter ones."""
        if self.is_settled:
            return []
        pieces, best, resources = self.relaxation.pieces, self._best, self._resources
        is_first = self._disjunctions is None
        if self._disjunctions is None:
            program = self._program or LinearProgram.of(pieces)
            self._disjunctions = Disjunctions(pieces, program, resources)
        disjunctions, bound, tighter = self._disjunctions, self.relaxation.bound, None
        with contextlib.suppress(MemoryRefusedError):
            tighter = disjunctions.tighter_sides(bound, best, work)
            if tighter is None and is_first and (probe := disjunctions.last_rejected) is not None:
                # The plan may be at fault, not the bound. That side's losses lead to better ones.
                relaxation = Relaxation.lagrangian(pieces, probe, best.wanted)
                if relaxation.bound < bound:
                    SideSearch(probe, relaxation, best, resources).grow_core(core_work)
                if self.is_settled:
                    return []
                tighter = disjunctions.tighter_sides(bound, best, work)
        if tighter is None:
            if self._core is None:
                self.grow_core(core_work)
            return [self]
        self._core = None
        tighter.sort(key=lambda side: -side[1].bound)
        sides = [SideSearch(*side, best, resources) for side in tighter]
        for side in sides:
            side.grow_core(core_work)
        return sides

    def pair_core(self, work: int) -> None:
        """Pair the core with a list over pieces from anywhere, then with one over the next."""
        core = self._core
        for is_scattered in (True, False):
            if self.is_settled or core is None:
                return
            outside = self._open_pieces(core.undecided)
            partner = self._new_list(pairing.scattered(outside, work) if is_scattered else outside)
            with contextlib.suppress(MemoryRefusedError):  # a short list pairs as well
                partner.grow(work // 3 if is_scattered else work, 2 * core.count)
            pairing.pair_lists(core, partner, self._best)
            self._is_exhausted = partner.is_finished
