"""Choosing the plans for the next trial, from a prediction that may be wrong either way."""

from __future__ import annotations

import math
from collections.abc import Callable

from knapbench.planner.pieces.offers import Offer

from .prediction import StepPrediction
from .sharing import Sharing
from .timeline import Assignment
from .trial_record import DEVICE_SHARE, SAME_PEAK, TrialRecord

# The share by which a corrected prediction may still be too high is twice the largest error that
# the trials have shown, within these limits.
_LEAST_INDUCTOR_DOUBT, _MOST_DOUBT = 0.08, 0.2
_MOST_MISSES = 3
# Without fusion, only the workspace of pieces is overstated. That tells nothing of other plans, so
# an error of up to this share is no reason for another trial.
_WORKSPACE_SLACK = 0.05
_MOST_SECOND_OPINIONS = 2
_WORTH_A_TRY = 0.9  # of the best trial's recomputation


class Chooser:
    def __init__(
        self, record: TrialRecord, most_trials: int, may_exceed_budget: Callable[[], bool]
    ) -> None:
        self._record, self._most_trials = record, most_trials
        self._may_exceed_budget = may_exceed_budget
        self.expected_bytes: float | None = None  # the prediction for the latest trial
        self._largest_error, self._second_opinions = 0.0, 0

    def next_move(self) -> Assignment | Offer | None:
        """The plans to try, or an offer of more plans to choose from, or None to stop."""
        record, latest = self._record, self._record.trials[-1]
        ranks = [record.prediction(rank) for rank in range(len(latest.ranks))]
        if not any(rank.graphs for rank in ranks):
            return None
        sharing = Sharing(ranks, record.frontiers())
        withheld = {offer for rank in latest.ranks for offer in rank.withheld}
        has_trials_left = len(record.trials) < self._most_trials
        if withheld and record.budget_bytes is not None and (has_trials_left or not record.fits):
            cheapest = sharing.cheapest(record.budget_bytes)
            if Offer.LOSSES in withheld and (
                not cheapest or any(p.cost for p in cheapest.values())
            ):
                return Offer.LOSSES
        assignment = self._next_assignment(sharing) if has_trials_left else None
        if assignment is None and withheld and not record.fits:
            return Offer.EVERYTHING
        if assignment is None and has_trials_left:
            assignment = self._second_opinion()
        self.expected_bytes = None if assignment is None else sharing.peak_bytes(assignment)
        return assignment

    def _next_assignment(self, sharing: Sharing) -> Assignment | None:
        fused = any(rank.fused for trial in self._record.trials for rank in trial.ranks)
        if self.expected_bytes is None:
            doubt = _MOST_DOUBT if fused else 4 * SAME_PEAK
        else:
            error = abs(self.expected_bytes / self._record.trials[-1].peak_bytes - 1)
            self._largest_error = max(self._largest_error, error)
            if not fused and error <= _WORKSPACE_SLACK and self._fits_with_pieces():
                return None
            least_doubt = _LEAST_INDUCTOR_DOUBT if fused else 0
            doubt = min(max(2 * self._largest_error, least_doubt), _MOST_DOUBT)
        assignment = None
        if self._record.budget_bytes is not None:
            assignment = self._cheaper_assignment(sharing, self._record.budget_bytes, doubt)
        if assignment is None and (self._record.budget_bytes is None or not self._record.fits):
            assignment = self._lower_assignment(sharing, doubt)
        return assignment

    def _cheaper_assignment(
        self, sharing: Sharing, budget_bytes: int, doubt: float
    ) -> Assignment | None:
        """One that is predicted to fit or, while few trials have missed, that nearly is."""
        record, limit = self._record, self._limit(sharing, budget_bytes)
        tried = [trial.plans for trial in record.trials]
        to_beat = sharing.cost(record.best.plans) if record.best and record.fits else math.inf
        for share in self._shares(doubt):
            assignment = sharing.cheapest(share * limit, tried)
            if assignment is not None and sharing.cost(assignment) < to_beat:
                return assignment
        return None

    def _limit(self, sharing: Sharing, budget_bytes: int) -> float:
        """The budget, or less if a trial ran out of memory."""
        crashed = (trial.plans for trial in self._record.trials[1:] if trial.peak_bytes == math.inf)
        ceilings = (sharing.peak_bytes(plans) for plans in crashed if sharing.covers(plans))
        return min([budget_bytes, *(DEVICE_SHARE * ceiling for ceiling in ceilings)])

    def _shares(self, doubt: float) -> list[float]:
        """The shares of the limit to aim at, the safest first."""
        chosen = self._record.trials[1:]  # the first trial's plans were not chosen for the budget
        misses = sum(not self._record.is_within_budget(trial) for trial in chosen)
        margins = [1 - max(doubt, 4 * SAME_PEAK) * step for step in (1 / 2, 1 / 4)]
        # A last trial that misses would cost one more compilation, to return to the best.
        if len(self._record.trials) + 1 >= self._most_trials:
            return margins if misses else [1]
        # Until a choice has fitted, all that there is to return to is a far costlier plan.
        shares = margins if misses == len(chosen) > 1 else []
        shares.append(1 - doubt * max(misses - _MOST_MISSES, 0) / 8)
        if misses < _MOST_MISSES and self._may_exceed_budget():
            # The last try goes furthest, so that a step which fits as it is recomputes nothing.
            steps = (1,) if misses == _MOST_MISSES - 1 else (1 / 8, 1 / 4, 1 / 2, 1)
            shares += [1 + doubt * step for step in steps]
        return shares

    def _second_opinion(self) -> Assignment | None:
        """The leanest untried one, if it fits by the best trial's measurements and is worth a try.

        A trial that measured far above its prediction may have ruled out plans that fit.
        """
        record, best = self._record, self._record.best
        if best is None or record.budget_bytes is None:
            return None
        if self._second_opinions == _MOST_SECOND_OPINIONS or not self._may_exceed_budget():
            return None
        ranks = [StepPrediction([(r.plans, r.timeline)]) for r in best.ranks if r.timeline]
        sharing = Sharing(ranks, record.frontiers())
        lowest = sharing.lowest(trial.plans for trial in record.trials)
        if lowest is None or sharing.peak_bytes(lowest) > self._limit(sharing, record.budget_bytes):
            return None
        if record.fits and sharing.cost(lowest) >= _WORTH_A_TRY * sharing.cost(best.plans):
            return None
        self._second_opinions += 1
        return lowest

    def _lower_assignment(self, sharing: Sharing, doubt: float) -> Assignment | None:
        """One that may have a lower peak than any trial had, or the same peak for less."""
        trials, best = self._record.trials, self._record.best
        assert best is not None
        tried, peaks = [trial.plans for trial in trials], [trial.peak_bytes for trial in trials]
        least = min(peaks)
        misses = sum(peak >= min(peaks[:place]) for place, peak in enumerate(peaks) if place)
        hope = 1 + doubt / 2 if misses < _MOST_MISSES - 1 else 1
        lowest = sharing.lowest(tried)
        if lowest is not None and sharing.peak_bytes(lowest) < (hope - 4 * SAME_PEAK) * least:
            return sharing.cheapest((1 + SAME_PEAK) * sharing.peak_bytes(lowest), tried) or lowest
        if self._record.budget_bytes is not None:
            return None
        cheaper = sharing.cheapest((1 + SAME_PEAK) * least, tried)
        return cheaper if cheaper and sharing.cost(cheaper) < sharing.cost(best.plans) else None

    def _fits_with_pieces(self) -> bool:
        """Whether the latest trial splits a region, and is the best within a given budget."""
        record, latest = self._record, self._record.trials[-1]
        splits = any(plan.piece_rows for plan in latest.plans.values())
        return splits and record.budget_bytes is not None and record.fits and record.best is latest
