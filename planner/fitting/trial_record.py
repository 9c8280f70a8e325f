"""The trials so far, and what they show: which is best, and what other plans would need."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from knapbench.planner.graph.plan import GraphPlan

from .prediction import StepPrediction
from .timeline import Assignment, GraphId
from .trials import RankTrial

DEVICE_SHARE = 0.97  # the rest is left for the allocator's rounding and fragmentation
SAME_PEAK = 0.003  # peaks that differ by less than this share are not worth a recomputation


@dataclass(frozen=True, eq=False)
class Trial:
    """One trial on all ranks. Where they have the same graph, the first rank's plan counts."""

    ranks: Sequence[RankTrial]

    @cached_property
    def plans(self) -> Assignment:
        return {graph: plan for rank in self.ranks[::-1] for graph, plan in rank.plans.items()}

    @cached_property
    def peak_bytes(self) -> float:
        return max(rank.timeline.peak_bytes if rank.timeline else math.inf for rank in self.ranks)

    @property
    def cost(self) -> float:
        """That of the rank which recomputes most."""
        return max(
            sum(count * rank.plans[g].cost for g, count in rank.timeline.backward_counts.items())
            for rank in self.ranks
            if rank.timeline
        )

    @property
    def is_settled(self) -> bool:
        """Whether the ranks agree, and every graph was planned for its real sizes and outputs."""
        agreed = all(self.plans[g] == plan for rank in self.ranks for g, plan in rank.plans.items())
        return agreed and not any(rank.resized or rank.read_lazily for rank in self.ranks)


class TrialRecord:
    """Without a budget, the aim is the least peak."""

    def __init__(self, budget_bytes: int | None) -> None:
        self.trials: list[Trial] = []
        self.budget_bytes = budget_bytes

    @property
    def best(self) -> Trial | None:
        """The cheapest trial that fits, or else the cheapest of those with the least peak."""
        measured = [trial for trial in self.trials if trial.peak_bytes < math.inf]
        least = min((trial.peak_bytes for trial in measured), default=0)
        limit = (1 + SAME_PEAK) * least if self.budget_bytes is None else self.budget_bytes
        fitting = [trial for trial in measured if trial.peak_bytes <= max(limit, least)]
        return min(reversed(fitting), key=lambda trial: trial.cost, default=None)

    @property
    def fits(self) -> bool:
        return self.best is not None and self.is_within_budget(self.best)

    def prediction(self, rank: int) -> StepPrediction:
        reports = (trial.ranks[rank] for trial in self.trials)
        return StepPrediction(
            [(report.plans, report.timeline) for report in reports if report.timeline]
        )

    def frontiers(self) -> dict[GraphId, Sequence[GraphPlan]]:
        reports = (rank for trial in self.trials for rank in trial.ranks[::-1])
        return {graph: plans for rank in reports for graph, plans in rank.frontiers.items()}

    def is_within_budget(self, trial: Trial) -> bool:
        limit = math.inf if self.budget_bytes is None else self.budget_bytes
        return trial.peak_bytes <= limit and trial.peak_bytes < math.inf
