"""One trial: compile the step afresh under chosen plans, run it, and measure it."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from knapbench.planner.graph.costs import CostFunction
from knapbench.planner.graph.joint import JointGraph
from knapbench.planner.graph.plan import GraphPlan
from knapbench.planner.pieces.offers import Offer, Splitter
from knapbench.planner.plans import Plan
from knapbench.planner.step.graphs import Call, PlannedGraph, Site, Sizes, TracedGraph
from knapbench.planner.step.meters import Meter, meter_for
from knapbench.planner.step.notices import Notices
from knapbench.planner.step.session import Session
from knapbench.solvers.errors import InputError

from .cache import CachedFit
from .lockstep import ExhaustedError, run_in_lockstep
from .ranks import Ranks
from .recording import Recording, id_of
from .repeatable import FirstInputs
from .snapshot import Snapshot, key_of
from .timeline import Assignment, GraphId, Timeline

_MOST_MEASUREMENTS = 3
_MOST_STEPS_TO_UPDATE = 40  # a scaler halves its scale at each update that it skips
_DRIFT_SHARE = 0.002
_SIZE_TOLERANCE = 0.05

Recall = Callable[[str], CachedFit | None]


@dataclass(frozen=True)
class Setup:
    """What every trial of a fit shares."""

    make_step: Callable[[], Callable[[], object]]  # called at the start of each trial
    snapshot: Snapshot
    weight_devices: frozenset[torch.device]
    ranks: Ranks
    cost: CostFunction | None
    notices: Notices


@dataclass(frozen=True)
class RankTrial:
    """What one rank tells the others of a trial."""

    plans: Assignment
    frontiers: Mapping[GraphId, Sequence[GraphPlan]]
    timeline: Timeline | None  # None if the step ran out of memory
    free_bytes: int
    fused: bool  # whether Inductor compiled any graph
    resized: bool  # whether a dynamic graph was called at sizes that it was not planned for
    read_lazily: bool  # whether the step read an output that was left out of its graph
    withheld: frozenset[Offer]
    recalled: CachedFit | None


def leanest(plans: Sequence[GraphPlan], calls: float) -> GraphPlan:
    """The plan that needs least if its graph runs while so many other calls of it wait."""
    return min(plans, key=lambda plan: (plan.peak_bytes + calls * plan.saved_bytes, plan.cost))


class Trials(Session):
    """The graphs and calls that it holds are those of the latest trial."""

    explains_peak = True
    splitter: Splitter

    def __init__(self, setup: Setup, budget_bytes: int) -> None:
        super().__init__(setup.cost, setup.notices)
        self.setup, self.splitter = setup, Splitter(budget_bytes, setup.cost)
        self.first_graph = ""  # a description that is known before any graph is planned
        self._recording = Recording(setup.snapshot)
        self._frontiers: dict[object, list[GraphPlan]] = {}
        self._sizes: dict[Site, Sizes] = {}
        self._first_inputs: FirstInputs | None = None
        self._starts = 0  # of the step from the snapshot's state, as far as a compiled call
        self._inputs_vary = False  # from one run of the step to the next
        self._awaited = {*map(key_of, setup.snapshot.optimizers)}
        tensors = (tensor for module in setup.snapshot.modules for tensor in module.buffers(False))
        self._buffers = {*map(id, tensors)}

    @property
    def calls(self) -> list[tuple[PlannedGraph, Sizes]]:
        return self._recording.calls

    @property
    def meter(self) -> Meter:
        return meter_for(self.setup.weight_devices.union(*(graph.devices for graph in self.graphs)))

    def run(
        self, assignment: Assignment, waiting_calls: float, recall: Recall | None = None
    ) -> RankTrial:
        """A graph that `assignment` leaves out gets its leanest plan for so many waiting calls."""
        self._assignment, self._waiting_calls = assignment, waiting_calls
        self._recall: Recall | None = recall
        self._recalled: CachedFit | None = None
        self.graphs, self._free_bytes = [], 0
        self.splitter.lazy_bytes.clear()
        torch.compiler.reset()
        try:
            with self.active():
                self._start()
                timeline = self._steady_timeline()
        except ExhaustedError:
            timeline = None
        if timeline is None:  # only now is the error gone, whose frames held the step's tensors
            self._recover()
        plans = {id_of(graph): graph.plan for graph in self.graphs}
        return RankTrial(
            plans=plans,
            frontiers={g: self._frontiers.get(g[1:], [plan]) for g, plan in plans.items()},
            timeline=timeline,
            free_bytes=self._free_bytes,
            fused=any(graph.summary.backend == "inductor" for graph in self.graphs),
            resized=timeline is not None and self._learn_sizes(timeline),
            read_lazily=self.splitter.keep_what_was_read(),
            withheld=frozenset(self.splitter.withheld),
            recalled=self._recalled,
        )

    def offer(self, offer: Offer) -> None:
        """From the next trial on, every graph may be split so far."""
        self.splitter.least_offer = offer
        if self.splitter.withheld:
            self.splitter.withheld.clear()
            self._frontiers.clear()

    def sizes_for(self, traced: TracedGraph) -> Sizes:
        if not self.graphs and not traced.is_subgraph:
            self.first_graph = repr((traced.shapes({}), [node.name for node in traced.joint.nodes]))
            self._recalled = self._recall(self.first_graph) if self._recall else None
            if self._recalled is not None:
                self._assignment = dict(self._recalled.plans)
        chosen = (dict(graph.sizes) for graph in self._assignment if graph.site == traced.site)
        # Once a batch has been through a dynamic graph, Dynamo skips the static one before it.
        later = self._sizes.get(traced.site._replace(compilation=traced.site.compilation + 1))
        known = self._sizes.get(traced.site) or next(chosen, None) or later
        return known or super().sizes_for(traced)

    def choose(self, traced: TracedGraph, graph: JointGraph) -> GraphPlan:
        graph_id = GraphId.of(traced.site, graph.key, graph.symbols)
        if graph_id in self._assignment:
            return self._assignment[graph_id]
        if graph_id[1:] not in self._frontiers:  # equal graphs at different sites share a search
            self._frontiers[graph_id[1:]] = self.splitter.frontier(graph)
        return leanest(self._frontiers[graph_id[1:]], self._waiting_calls)

    def planned(self, traced: TracedGraph, graph: JointGraph, summary: Plan) -> None:
        if traced.fraction != self.fraction:
            self.notices.region_budget_is_ignored(traced.fraction)

    def before_forward(self, call: Call, inputs: Sequence[Any]) -> None:
        self.setup.snapshot.keep_gradients(inputs)
        if not self.calls:
            self._compare_first_inputs(inputs)
        self._recording.add_call(call)
        self._recording.mark("forward", call, self.live_calls)

    def after_forward(self, call: Call, outputs: Sequence[Any]) -> None:
        self._recording.add_outputs(call, outputs)
        self._recording.mark("uncompiled", None, self.live_calls)

    def before_backward(self, call: Call) -> None:
        self._recording.mark("backward", call, self.live_calls)

    def after_backward(self, call: Call) -> None:
        self._recording.mark("uncompiled", None, self.live_calls)

    def confirm_repeatable(self) -> None:
        """A single trial has no other to compare its inputs with, so start the step once more."""
        if any(self.setup.ranks.gather(self._starts == 1 and self._inputs_vary)):
            measured = self._recording
            with self.active(), suppress(ExhaustedError):
                self._start()
            self._recording = measured

    def _start(self) -> None:
        self.setup.snapshot.restore()
        self.setup.snapshot.updated.clear()
        self._step, self._is_start = self.setup.make_step(), True
        self._run_step()
        self._is_start = False

    def _steady_timeline(self) -> Timeline:
        """Measure until a run compiles nothing and ends with the memory that it began with.

        The first update makes an optimizer's state. The second run rebuilds DDP's buckets.
        """
        self._until_all_have_updated(self._run_step)
        for _ in range(_MOST_MEASUREMENTS):
            graphs = len(self.graphs)
            self.setup.snapshot.updated.clear()
            self._until_all_have_updated(self._measure, at_least_once=True)
            timeline, compiled = self._timeline, len(self.graphs) > graphs
            settling = self._drift_bytes > _DRIFT_SHARE * timeline.peak_bytes
            reports = self.setup.ranks.gather((compiled, settling))
            if not any(map(any, reports)):
                break
        if any(compiled for compiled, _ in reports):
            raise InputError(
                "the step compiles a new graph each time that it runs, so it has no peak to"
                " measure. Give it the same batch each time; TORCH_LOGS=recompiles shows the cause"
            )
        return timeline

    def _until_all_have_updated(self, run: Callable[[], None], at_least_once: bool = False) -> None:
        """A scaler skips its first updates. An optimizer that never steps is awaited only once."""
        if at_least_once:
            run()
        for _ in range(_MOST_STEPS_TO_UPDATE):
            if all(self.setup.ranks.gather(self._awaited <= self.setup.snapshot.updated)):
                return
            run()
        self._awaited &= self.setup.snapshot.updated

    def _measure(self) -> None:
        """One run, from the gradients that the last one left. Those count towards its peak."""
        snapshot = self.setup.snapshot
        gradients, meter = snapshot.set_gradients_aside(), self.meter
        gc.collect()  # garbage that is freed during a measurement would lower it
        self._free_bytes = meter.free_bytes()

        def step_from_gradients() -> None:
            gradients.put_back()
            self._recording.mark("uncompiled", None, ())
            self._step()

        with meter.recording() as readings:
            self._run_step(step_from_gradients, meter)
        self._timeline = self._recording.timeline(readings)
        left_bytes = readings[-1].live_bytes - readings[0].live_bytes
        dropped_bytes = self._timeline.segments[0].gradient_bytes - snapshot.gradient_bytes()
        # A block from an unmeasured run may be freed at the size of an older one at its address.
        self._drift_bytes = max(left_bytes, -left_bytes - max(dropped_bytes, 0))

    def _run_step(
        self, step: Callable[[], object] | None = None, meter: Meter | None = None
    ) -> None:
        self._recording = Recording(self.setup.snapshot, meter)
        self.live_calls.clear()
        run_in_lockstep(self.setup.ranks, step or self._step, self._recording.progress)

    def _recover(self) -> None:
        if not self.setup.snapshot.abandon_step():
            raise MemoryError(
                "a trial ran out of memory, and FSDP2 recovers from that only since PyTorch 2.13:"
                " ask for a lower peak"
            )
        self.setup.snapshot.restore()
        gc.collect()
        self._free_bytes = self._free_bytes or self.meter.free_bytes()

    def _compare_first_inputs(self, inputs: Sequence[Any]) -> None:
        tensors = [
            value
            for value in inputs
            if isinstance(value, torch.Tensor)
            and not isinstance(value, torch.nn.Parameter)
            and id(value) not in self._buffers
        ]
        self._starts += self._is_start
        if self._first_inputs is None:
            self._first_inputs = FirstInputs(tensors) if self._is_start else None
        elif self._is_start:
            self._recording.progress.repeatable = self._first_inputs.equal(tensors)
        else:
            self._inputs_vary |= not self._first_inputs.are_the_very(tensors)

    def _learn_sizes(self, timeline: Timeline) -> bool:
        """Note the sizes of each dynamic graph's largest call. Returns whether any are news."""
        news = False
        for (graph, sizes), ratio in zip(self.calls, timeline.size_ratios, strict=True):
            planned = graph.sizes
            errors = (
                abs(size - planned.get(name, size)) / (size or 1) for name, size in sizes.items()
            )
            if (
                ratio == 1
                and graph.site not in self._sizes
                and max(errors, default=0) > _SIZE_TOLERANCE
            ):
                self._sizes[graph.site], news = {**planned, **sizes}, True
        return news
