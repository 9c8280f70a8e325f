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
            with graph.inserting_before(total):
                raised = graph.call_function(aten.unsqueeze.default, (product, 0))
                hidden = graph.call_function(aten.squeeze.dim, (raised, 0))
            value = product.meta["val"]
            raised.meta["val"], hidden.meta["val"] = value.unsqueeze(0), value
            total.replace_input_with(product, hidden)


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
    graph, where = result.graph, torch.ops.aten.where.self
    with graph.inserting_before(result):
        if result.target is torch.ops.aten.cat.default:
            # A concatenation has a buffer of its own, which a fence behind it would copy.
            for part in result.all_input_nodes:
                fenced = graph.call_function(where, (signal, part, _zero_like(part)))
                fenced.meta["val"] = part.meta["val"].new_empty(part.meta["val"].shape)
                result.replace_input_with(part, fenced)
        else:
            result.args, result.kwargs = (signal, graph.node_copy(result), _zero_like(result)), {}
            result.target = where


def _zero_like(node: Node) -> Node:
    like = node.meta["val"]
    kind = {"dtype": like.dtype, "device": like.device}
    zero = node.graph.call_function(torch.ops.aten.scalar_tensor.default, (0,), kind)
    zero.meta["val"] = like.new_empty(())
    return zero
