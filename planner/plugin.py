"""Budgets that are met by prediction: a `with` block, and a solver for PyTorch's config."""

from __future__ import annotations

import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch.fx import Graph, Node

from knapbench.instances.quantities import format_bytes
from knapbench.planner.graph.choice import allowed_bytes, pin, within_fraction
from knapbench.planner.graph.costs import CostFunction
from knapbench.planner.graph.joint import JointGraph
from knapbench.planner.graph.plan import GraphPlan
from knapbench.planner.step import torch_hooks as hooks
from knapbench.planner.step.graphs import Call, PlannedGraph, TracedGraph
from knapbench.planner.step.notices import Notices
from knapbench.planner.step.session import Block, Session, UncachedSolver, check_cost
from knapbench.planner.step.vouching import Footprint, doubt_about
from knapbench.solvers.errors import InputError
from knapbench.solvers.problem import as_number

from . import torch_private as private
from .choice import allowance, peak_in_bytes, within_peak
from .plans import Plan, Plans
from .versions import check_torch_version

_RECOMPILE = "call torch.compiler.reset() before the block"
_CHECKED_BACKWARD_PASSES = 3  # for each graph; the second shows whether gradients accumulate


class _BudgetSession(Session):
    def __init__(self, cost: CostFunction | None) -> None:
        check_torch_version()
        check_cost(cost)
        super().__init__(cost, Notices())
        self.plans = Plans()

    def planned(self, traced: TracedGraph, graph: JointGraph, summary: Plan) -> None:
        self.plans.append(summary)
        self._had_effect = True

    def running(self, graph: PlannedGraph | None) -> None:
        self._had_effect = True
        if graph is None or graph.options != self.options:
            self.notices.warn(
                f"the budget has no effect on a function compiled earlier: {_RECOMPILE}"
            )

    @contextmanager
    def active(self) -> Iterator[None]:
        self._had_effect, self.notices = False, Notices()
        with super().active():
            yield
        if not self._had_effect:
            self.notices.warn(
                "the budget had no effect: no training graph was compiled in the block. Make the"
                f" first call of the compiled function inside it, or {_RECOMPILE}"
            )


class _FractionSession(_BudgetSession):
    """Without a fraction of its own, it takes whichever PyTorch has for each graph."""

    def __init__(self, fraction: float | None, cost: CostFunction | None) -> None:
        super().__init__(cost)
        self._asked, self.options = fraction, (fraction, cost)
        self.fraction = 1.0 if fraction is None else fraction

    def choose(self, traced: TracedGraph, graph: JointGraph) -> GraphPlan:
        return within_fraction(graph, traced.fraction)

    choose_for_subgraph = choose

    def saved_bytes_allowed(self, traced: TracedGraph, graph: JointGraph) -> int:
        return allowed_bytes(graph, traced.fraction)

    def planned(self, traced: TracedGraph, graph: JointGraph, summary: Plan) -> None:
        super().planned(traced, graph, summary)
        allowed, saved = summary.budget_bytes or 0, summary.saved_bytes
        if self._asked not in (None, traced.fraction):
            self.notices.warn(
                f"region_activation_memory_budget({traced.fraction:g}) overrides the budget of"
                f" {self._asked:g} for the graph that it covers"
            )
        if saved > allowed:
            self.notices.warn(
                f"the budget allows {allowed:,} saved bytes, but {saved:,} cannot be"
                " recomputed (random draws, mutated inputs, or values marked to be saved):"
                " only those are saved"
            )
        elif saved + graph.copied_bytes > allowed:
            self.notices.warn(
                "the saved activations fit the budget, but Inductor may also keep channels-last"
                f" copies of weights and inputs, {graph.copied_bytes:,} bytes in all"
            )
        if graph.symbols:
            self.notices.warn(
                "this graph has dynamic shapes: the budget and the predicted peak hold for the"
                " largest sizes compiled so far, and other sizes reuse that plan"
            )


class _PeakSession(_BudgetSession):
    """Plans each graph alone, and watches for what that leaves out."""

    def __init__(self, peak_bytes: int, cost: CostFunction | None) -> None:
        super().__init__(cost)
        self._peak_bytes, self.options = peak_bytes, ("peak", peak_bytes, cost)
        self._checks: dict[PlannedGraph, int] = {}
        self._latest: Footprint | None = None

    def choose(self, traced: TracedGraph, graph: JointGraph) -> GraphPlan:
        return within_peak(graph, self._peak_bytes)

    def planned(self, traced: TracedGraph, graph: JointGraph, summary: Plan) -> None:
        super().planned(traced, graph, summary)
        predicted = summary.predicted_peak_bytes
        if traced.fraction != self.fraction:
            self.notices.region_budget_is_ignored(traced.fraction)
        if traced.is_subgraph:
            self._cannot_vouch("the prediction does not see inside a nested region or a scan")
        elif graph.unhinted:
            self._cannot_vouch("the graph has sizes that depend on the data")
        elif predicted * (1 + allowance(graph.fused, graph.on_cpu)) > self._peak_bytes:
            self._cannot_vouch(
                f"the least predicted peak, {format_bytes(predicted)}, is within the"
                " prediction's error of it"
            )

    def after_forward(self, call: Call, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        if excess := call.exceeds(call.graph.sizes):
            self._cannot_vouch(f"a graph has been called with {excess}")
        if self._checks.get(call.graph, 0) < _CHECKED_BACKWARD_PASSES:
            self._latest = Footprint.of(call, inputs, outputs)

    def before_backward(self, call: Call) -> None:
        self._check_calls()

    @contextmanager
    def active(self) -> Iterator[None]:
        with super().active(), hooks.starting_backward.through(self._run_backward):
            yield

    def _run_backward(self, run: Callable[..., Any], roots: Any, *args: Any, **kwargs: Any) -> Any:
        if hooks.is_compiling():  # tracing a joint graph runs a backward pass too
            return run(roots, *args, **kwargs)
        latest, self._latest = self._latest, None
        self._check_calls()
        if latest is not None:
            self._checks[latest.graph] = self._checks.get(latest.graph, 0) + 1
            if doubt := doubt_about(latest, roots, self._peak_bytes):
                self._cannot_vouch(doubt)
        return run(roots, *args, **kwargs)

    def _check_calls(self) -> None:
        if len(self.live_calls) > 1:
            graphs = len({each.graph for each in self.live_calls})
            which = (
                "one graph"
                if graphs == 1
                else f"{graphs} graphs (blocks, graph breaks or DDP's buckets)"
            )
            self._cannot_vouch(
                f"{len(self.live_calls)} calls of {which} hold saved activations at once, and the"
                " budget holds for each alone"
            )

    def _cannot_vouch(self, cause: str) -> None:
        self.notices.warn(
            f"the step may exceed {format_bytes(self._peak_bytes)}: {cause}. Use planner.fit,"
            " which measures the whole step",
            topic="the whole step",
        )


class Solver(UncachedSolver):
    """For `torch._functorch.config.activation_memory_budget_solver`.

    `cost(node)` may give the cost of recomputing an FX node, or None for the usual FLOPs.
    """

    def __init__(self, cost: CostFunction | None = None) -> None:
        session = _FractionSession(None, cost)
        self.cost, self.plans = cost, session.plans
        # At a budget of 0, and in the cuts that it tries first, PyTorch asks no solver and may
        # recompute random operators. So the planner takes over all graphs that name this solver.
        weakref.finalize(self, private.add_chooser(self, session.plan))

    def __call__(
        self,
        memory: list[float],
        joint_graph: Graph,
        max_memory: float,
        node_info: private.NodeInfo,
        items: list[Node],
    ) -> tuple[list[int], list[int]]:
        """PyTorch's interface, for a solver of the user's that hands its work on to this one."""
        graph, plan = self.plan(joint_graph, node_info, max_memory)
        saved = ~graph.mask(pin(graph, plan))[[graph.index[item] for item in items]]
        return np.flatnonzero(saved).tolist(), np.flatnonzero(~saved).tolist()

    def plan(
        self, joint: Graph, info: private.NodeInfo, fraction: float, peak_bytes: int | None = None
    ) -> tuple[JointGraph, GraphPlan]:
        """Plan a joint graph and add the result to `plans`, without changing the graph."""
        started = time.perf_counter()
        graph = JointGraph(joint, info, self.cost)
        if peak_bytes is None:
            plan, allowed = within_fraction(graph, fraction), allowed_bytes(graph, fraction)
        else:
            plan, allowed = within_peak(graph, peak_bytes), None
        self.plans.append(Plan.of(graph, plan, allowed, time.perf_counter() - started))
        return graph, plan


class Planning(Block):
    """The `with` block that `budget` returns. `plans` gains an entry for each graph compiled."""

    def __init__(self, fraction: float, peak_bytes: int | None, cost: CostFunction | None) -> None:
        session = (
            _FractionSession(fraction, cost)
            if peak_bytes is None
            else _PeakSession(peak_bytes, cost)
        )
        super().__init__(session)
        self.plans = session.plans


def budget(
    fraction: float | None = None,
    *,
    peak: int | float | str | None = None,
    cost: CostFunction | None = None,
) -> Planning:
    """Plan every training graph that torch.compile compiles inside the `with` block.

    `fraction` is PyTorch's budget for saved activations, from 0 to 1. `peak` is instead the bytes
    that a step may allocate, as a number or as "6GiB": gradients in, weights and inputs out. It is
    met by prediction, for one graph that is called once; `fit` measures any step.
    `cost(node)` may give the cost of recomputing an FX node, or None for the usual FLOPs.
    """
    if (fraction is None) == (peak is None):
        raise InputError("give either a fraction, as budget(0.3), or budget(peak='6GiB')")
    if peak in ("min", "device"):
        raise InputError(f'a peak of "{peak}" must be measured: use planner.fit')
    if peak is not None:
        return Planning(1.0, peak_in_bytes(peak), cost)
    if isinstance(fraction, str) or as_number(fraction, "the budget") > 1:
        raise InputError(
            f"the budget must be from 0 to 1, not {fraction!r:.40}: for bytes use peak="
        )
    return Planning(float(as_number(fraction, "the budget")), None, cost)
