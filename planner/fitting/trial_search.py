"""The search for a step's plans: measure, correct the prediction, share the budget, and repeat."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from knapbench.instances.quantities import format_bytes
from knapbench.planner.pieces.offers import Offer
from knapbench.planner.step.meters import meter_for

from .cache import Cache, CachedFit
from .next_trial import Chooser
from .timeline import Assignment
from .trial_record import DEVICE_SHARE, Trial, TrialRecord
from .trials import RankTrial, Recall, Setup, Trials

LEAST, DEVICE = "min", "device"
# Nothing is known of a step at its first trial. Each graph is planned as if this many other calls
# of it were waiting, and after running out of memory, for the next number.
_WAITING_CALLS = (2, 64, 0)
_MOST_RUNS_TO_SETTLE = 3
_SAME_STEP = 0.02  # a cached fit whose peak has moved by more was made for another step
_SAME_DEVICE = 0.05


class Search(TrialRecord):
    """Every rank runs the same trials. The first rank chooses them."""

    def __init__(
        self, setup: Setup, peak: int | str, most_trials: int, report: Callable[[str], None]
    ) -> None:
        super().__init__(peak if isinstance(peak, int) else None)
        room_bytes = self.budget_bytes or 0
        if peak == DEVICE:
            free_bytes = setup.ranks.gather(meter_for(setup.weight_devices).free_bytes())
            room_bytes = int(DEVICE_SHARE * min(free_bytes))
        self.runner = Trials(setup, room_bytes)
        self.trial_count = 0
        self.recalled: CachedFit | None = None
        self._peak, self._report, self._ranks = peak, report, setup.ranks
        self._chooser = Chooser(self, most_trials, self._may_exceed_budget)

    def run(self, cache: Cache | None, any_plan: bool = False) -> None:
        """With `any_plan`, stop as soon as a trial fits."""
        while offer := self._search(cache, any_plan):
            self._report("starting again, with plans that split wide tensors into pieces")
            self.trials, self._chooser.expected_bytes = [], None
            self.runner.offer(offer)

    def _search(self, cache: Cache | None, any_plan: bool) -> Offer | None:
        """It ends early, with an offer, if the step needs plans that have been withheld."""
        first = self._try({}, recall=partial(cache.read, peak=self._peak) if cache else None)
        if any(rank.recalled for rank in first.ranks):
            if self._confirms_cache(first):
                self.recalled = first.ranks[self._ranks.own].recalled
                return None
            self._report("the cached plans were made for another step")
            splitter = self.runner.splitter
            self.trials, self.runner = [], Trials(self.runner.setup, splitter.budget_bytes)
            self.runner.offer(splitter.least_offer)
            return self._search(None, any_plan)
        for waiting_calls in _WAITING_CALLS[1:]:
            if self.best is None:
                self.runner.offer(Offer.EVERYTHING)
                self._try({}, waiting_calls)
        while self.best and not (any_plan and self.fits):
            move = self._ranks.gather(None if self._ranks.own else self._chooser.next_move())[0]
            if move is None or isinstance(move, Offer):
                return move
            trial = self._try({**self.best.plans, **move})
            if not move.items() <= trial.plans.items():  # Dynamo made other graphs this time
                self._chooser.expected_bytes = None
        return None

    def compile_best(self) -> None:
        """Leave the step compiled under the best plans, whose peak is then measured again."""
        while self.fits and (best := self.best) and best is not self.trials[-1]:
            self.trials.remove(best)
            self._try(best.plans)
            if self.is_within_budget(self.trials[-1]) and self.budget_bytes is None:
                return

    @property
    def result(self) -> Trial | None:
        """After `compile_best`, the trial that is left compiled, or the least if none fits."""
        return self.trials[-1] if self.fits else self.best

    @property
    def default_peak_bytes(self) -> int:
        """This rank's predicted peak under PyTorch's default plans."""
        if self.recalled is not None:
            return self.recalled.default_peak_bytes
        defaults = {graph: plans[0] for graph, plans in self.frontiers().items()}
        # An output that is now lazy would have had a gradient of its own size.
        lazy_bytes = sum(self.runner.splitter.lazy_bytes.values())
        return int(self.prediction(self._ranks.own).segment_bytes(defaults).max()) + lazy_bytes

    def _try(
        self,
        assignment: Assignment,
        waiting_calls: int = _WAITING_CALLS[0],
        recall: Recall | None = None,
    ) -> Trial:
        trial = self._run_once(assignment, waiting_calls, recall)
        for _ in range(_MOST_RUNS_TO_SETTLE):
            if trial.is_settled or any(rank.recalled for rank in trial.ranks):
                break
            trial = self._run_once(trial.plans, waiting_calls, recall)
        if self._peak == DEVICE and not any(
            earlier.peak_bytes < math.inf for earlier in self.trials
        ):
            self.budget_bytes = int(DEVICE_SHARE * min(rank.free_bytes for rank in trial.ranks))
        self.trials.append(trial)
        return trial

    def _run_once(self, assignment: Assignment, waiting_calls: int, recall: Recall | None) -> Trial:
        self.trial_count += 1
        self._report(f"trial {self.trial_count}: compiling and running the step")
        trial = Trial(self._ranks.gather(self.runner.run(assignment, waiting_calls, recall)))
        if trial.peak_bytes == math.inf:
            self._report(f"trial {self.trial_count}: out of memory")
        else:
            peak = format_bytes(trial.peak_bytes)
            self._report(f"trial {self.trial_count}: peak {peak}, recomputed {trial.cost:.3g}")
        return trial

    def _confirms_cache(self, trial: Trial) -> bool:
        def is_unchanged(rank: RankTrial) -> bool:
            if rank.recalled is None or dict(rank.recalled.plans) != rank.plans:
                return False
            then, now = rank.recalled.budget_bytes or 0, self.budget_bytes or 0
            has_no_more_room = now <= (1 + _SAME_DEVICE) * then or trial.cost == 0
            moved = abs(trial.peak_bytes / max(rank.recalled.peak_bytes, 1) - 1)
            return has_no_more_room and moved <= _SAME_STEP

        return self.fits and trial.is_settled and all(map(is_unchanged, trial.ranks))

    def _may_exceed_budget(self) -> bool:
        """Running out of memory is not survived by a process on a CPU, nor by a collective."""
        return self._peak != DEVICE or (
            self._ranks.count == 1 and self.runner.meter.survives_exhaustion
        )
