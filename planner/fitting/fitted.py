"""The result of a fit, and the `with` block that keeps training under its plans."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from knapbench.instances.quantities import format_bytes
from knapbench.planner.graph.choice import frontier
from knapbench.planner.graph.joint import JointGraph
from knapbench.planner.graph.plan import GraphPlan
from knapbench.planner.plans import Plan, Plans
from knapbench.planner.step.graphs import Call, PlannedGraph, Sizes, TracedGraph
from knapbench.planner.step.session import Block, Session

from .account import describe_peak
from .search import Search
from .trials import id_of, leanest

# Inductor may fuse a dynamic graph otherwise than the static one that was measured.
_UNMEASURED_MARGIN = {"aot_eager": 0.0, "inductor": 0.1}
_REMEDY = "Give fit a step that runs this as well"


class Fitted(Block):
    """What `fit` found, and the `with` block to train in. `print` gives an account of it.

    It has the measured `peak_bytes`, `budget_bytes`, the predicted `default_peak_bytes`,
    `recomputed_flops`, `forward_flops`, `trials`, `from_cache` and `plans`.
    """

    def __init__(self, search: Search) -> None:
        trial, own = search.trials[-1], search.runner.setup.ranks.own
        self._timeline, self._choice = search.prediction(own).timeline, trial.plans
        self.peak_bytes = int(trial.peak_bytes)  # measured; of several ranks, the highest
        self.budget_bytes = search.budget_bytes  # None for "min"
        self.default_peak_bytes = search.default_peak_bytes  # under PyTorch's default plans
        self.recomputed_flops = trial.cost
        self.trials = search.trial_count
        self.from_cache = search.recalled is not None
        calls = Counter(graph for graph, _ in search.runner.calls)
        self.plans = Plans(replace(graph.summary, calls=count) for graph, count in calls.items())
        self.forward_flops = sum(
            ratio * graph.summary.forward_flops
            for (graph, _), ratio in zip(
                search.runner.calls, self._timeline.size_ratios, strict=True
            )
        )
        super().__init__(_FittedSession(search, self.plans))

    def __repr__(self) -> str:
        peak, default = map(format_bytes, (self.peak_bytes, self.default_peak_bytes))
        budget = "the least found"
        if self.budget_bytes is not None:
            budget = f"within {format_bytes(self.budget_bytes)}"
        source = (
            "cached plans" if self.from_cache else f"{self.trials} trial{'s' * (self.trials > 1)}"
        )
        flops, share = self.recomputed_flops, self.recomputed_flops / (self.forward_flops or 1)
        return "\n".join(
            [
                f"The step's measured peak is {peak}, {budget} ({source}).",
                describe_peak(self._timeline, self._choice),
                f"It recomputes {share:.0%} of the forward pass: {flops:.3g} FLOPs.",
                f"Under PyTorch's default plans, the predicted peak is {default}.",
                repr(self.plans),
            ]
        )


class _FittedSession(Session):
    """Plans the graphs that are compiled after the fit, and says when the step outgrows it."""

    def __init__(self, search: Search, plans: Plans) -> None:
        runner, trial = search.runner, search.trials[-1]
        super().__init__(runner.cost, runner.notices)
        self._plans, self.graphs = plans, list(runner.graphs)
        self._prediction = search.prediction(runner.setup.ranks.own)
        self._choice = dict(trial.plans)
        self._budget_bytes = search.budget_bytes or int(trial.peak_bytes)
        self._largest: dict[PlannedGraph, dict[str, int]] = {}
        for graph, sizes in runner.calls:
            largest = self._largest.setdefault(graph, dict(graph.sizes))
            largest.update({name: max(size, largest.get(name, 0)) for name, size in sizes.items()})
        activities = (each.activity for each in self._prediction.timeline.segments)
        self._most_calls = max(len(each.waiting) for each in activities)

    def sizes_for(self, traced: TracedGraph) -> Sizes:
        earlier = traced.earlier_versions(self._largest)
        measured = {name: size for each in earlier for name, size in self._largest[each].items()}
        return {**measured, **super().sizes_for(traced)}

    def choose(self, traced: TracedGraph, graph: JointGraph) -> GraphPlan:
        shapes = traced.shapes(graph.symbols)
        same = [g for g in self._largest if (g.plan.key, g.shapes) == (graph.key, shapes)]
        if same:
            return min(same, key=lambda each: each.site.position != traced.site.position).plan
        plans = frontier(graph)
        for earlier in traced.earlier_versions(self._largest):
            if earlier.covers(shapes) and (plan := self._in_place_of(earlier, plans)):
                if graph.symbols:  # from now on it serves the measured sizes too
                    self._choice[id_of(earlier)] = plan
                return plan
        self._cannot_vouch(
            "a graph that fit did not measure has been compiled, for other code or for larger"
            " inputs, and no plan of it is known to fit. It got its leanest plan"
        )
        return leanest(plans, self._most_calls - 1)

    def planned(self, traced: TracedGraph, graph: JointGraph, summary: Plan) -> None:
        if not traced.is_subgraph:
            self._plans.append(replace(summary, calls=0))

    def running(self, graph: PlannedGraph | None) -> None:
        if graph is None:
            self._cannot_vouch("a graph that was compiled outside the fit's block has run")

    def after_forward(self, call: Call, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        if excess := call.exceeds(self._largest.get(call.graph, call.graph.sizes)):
            self._cannot_vouch(f"a graph has been called with {excess}")

    def before_backward(self, call: Call) -> None:
        if len(self.live_calls) > self._most_calls:
            self._cannot_vouch(
                f"{len(self.live_calls)} calls of compiled graphs hold saved activations at once,"
                f" and the measured step had {self._most_calls}"
            )

    def _in_place_of(self, earlier: PlannedGraph, plans: list[GraphPlan]) -> GraphPlan | None:
        """The cheapest plan with which the measured step is predicted to stay within budget."""
        graph, prediction = id_of(earlier), self._prediction
        others = prediction.segment_bytes(self._choice)[:, None]
        others -= prediction.terms(graph, [self._choice[graph]])
        terms = prediction.terms(graph, plans) * (1 + _UNMEASURED_MARGIN[earlier.summary.backend])
        peaks = (others + terms).max(axis=0)
        fitting = (
            plan for plan, peak in zip(plans, peaks, strict=True) if peak <= self._budget_bytes
        )
        return min(fitting, key=lambda each: each.cost, default=None)

    def _cannot_vouch(self, cause: str) -> None:
        budget = format_bytes(self._budget_bytes)
        self.notices.warn(f"the step may exceed {budget}: {cause}. {_REMEDY}", topic="outgrown")
