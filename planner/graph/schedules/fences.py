"""Holding Inductor to a schedule.

Inductor merges loops that touch the same tensor into one, even across a matrix product that the
schedule puts between them. That saves time, but the later loop's result then exists early. Where
this would raise the peak, a fence makes the later loop wait for an opaque operator that reads the
earlier loop's result, so the two cannot be one. A fence changes no value.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import torch
from torch.fx import Graph, Node

from knapbench.planner import torch_private as private
from knapbench.planner.graph.editing import add_before, constant_before
from knapbench.planner.graph.kinds import KERNEL, POINTWISE
from knapbench.solvers.schedule.graph import Ints, graph_of
from knapbench.solvers.schedule.graph import Node as Operation
from knapbench.solvers.schedule.memory import schedule_of

_NEGLIGIBLE = 0.005  # of the peak


@dataclass(frozen=True)
class EmittedStep:
    kind: int
    reads: list[Node]
    result_bytes: dict[Node, int]


def _signal(result: torch.Tensor) -> torch.Tensor:
    return torch.ones((), dtype=torch.bool, device=result.device)


torch.library.define(
    "knapbench::signal", "(Tensor result) -> Tensor", tags=torch.Tag.flexible_layout
)
torch.library.impl("knapbench::signal", "default", _signal)


def add_fences(forward: list[EmittedStep], backward: list[EmittedStep]) -> None:
    """The last step of each pass reads that pass's results."""
    live_bytes = _live_bytes(forward + backward)
    limit = (1 + _NEGLIGIBLE) * live_bytes.max()
    _fence_pass(forward, live_bytes[: len(forward)], limit)
    _fence_pass(backward, live_bytes[len(forward) :], limit)


def keep_products_in_place(graph: Graph) -> None:
    """Inductor turns a + b @ c into one operator at the place of the sum, which keeps b and c alive
    until then. For tied weights that is the whole backward pass. Two views hide the product."""
    aten = torch.ops.aten
    for total in graph.find_nodes(op="call_function", target=aten.add.Tensor):
        for product in (term for term in total.all_input_nodes if term.target is aten.mm.default):
            raised = add_before(total, aten.unsqueeze.default, product, 0)
            total.replace_input_with(product, add_before(total, aten.squeeze.dim, raised, 0))


def _fence_pass(steps: list[EmittedStep], live_bytes: Ints, limit: float) -> None:
    loops_touching: dict[Node, list[int]] = defaultdict(list)
    signals: dict[int, Node] = {}
    last_kernel = -1
    for time, step in enumerate(steps):
        if step.kind == KERNEL:
            last_kernel = time
            continue
        if step.kind == POINTWISE and step.result_bytes:
            [(result, size_bytes)] = step.result_bytes.items()
            # Inductor looks only so far for a loop to merge with.
            earlier = {loop for node in step.reads for loop in loops_touching[node][-8:]}
            apart = sorted(loop for loop in earlier if loop < last_kernel)
            while apart and live_bytes[apart[0] : time].max() + size_bytes > limit:
                loop = apart.pop(0)
                if loop not in signals:
                    signals[loop] = _signal_after(next(iter(steps[loop].result_bytes)))
                _wait_for(signals[loop], result)
            live_bytes[min(apart, default=time) : time] += size_bytes
            private.store_under_inductor(result)
        for node in (*step.reads, *step.result_bytes) if step.result_bytes else ():
            loops_touching[node].append(time)


def _live_bytes(steps: list[EmittedStep]) -> Ints:
    results = (node for step in steps for node in step.result_bytes)
    value_of = {node: value for value, node in enumerate(results)}
    operations = [
        Operation(
            [value_of[node] for node in step.reads if node in value_of],
            [*step.result_bytes.values()],
        )
        for step in steps
    ]
    return schedule_of(graph_of(operations)).live


def _signal_after(result: Node) -> Node:
    with result.graph.inserting_after(result):
        signal = result.graph.call_function(torch.ops.knapbench.signal.default, (result,))
    signal.meta["val"] = result.meta["val"].new_empty((), dtype=torch.bool)
    return signal


def _wait_for(signal: Node, result: Node) -> None:
    """Turn x into where(signal, x, 0). The signal is always true.

    Naming x in both places would double the compiler's work with each fence.
    """
    where = torch.ops.aten.where.self
    if result.target is torch.ops.aten.cat.default:
        # A concatenation has a buffer of its own, which a fence behind it would copy.
        for part in result.all_input_nodes:
            zero = constant_before(result, 0, part.meta["val"])
            result.replace_input_with(part, add_before(result, where, signal, part, zero))
        return
    with result.graph.inserting_before(result):
        value = result.graph.node_copy(result)
    zero = constant_before(result, 0, result.meta["val"])
    result.target, result.args, result.kwargs = where, (signal, value, zero), {}
