"""Taking the reduction out of `nll_loss`, which `aot_eager` leaves as one operator.

The mean of pieces' means is not the mean, since rows are ignored or weighted. So the loss becomes
a sum of each row's loss over a count that the labels alone give.
"""

from __future__ import annotations

import operator

import torch
from torch.fx import Graph, Node

from knapbench.planner import torch_private as private
from knapbench.planner.graph.editing import add_before, constant_before

from .rules import MEAN_REDUCTION, NO_REDUCTION, SUM_REDUCTION, shape_of, value_of

aten = torch.ops.aten


def expose_reductions(graph: Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=aten.nll_loss_forward.default):
        if len(shape_of(private.argument(node, "self"))) == 2:
            _reduce_afterwards(node)
    for node in graph.find_nodes(op="call_function", target=aten.nll_loss_backward.default):
        gradient, scores, labels, weight, reduction, ignored, count = node.args
        if reduction == MEAN_REDUCTION:
            share = add_before(node, aten.div.Tensor, gradient, count)
            node.args = (share, scores, labels, weight, SUM_REDUCTION, ignored, count)


def _reduce_afterwards(node: Node) -> None:
    scores, labels, weight, reduction, ignored = node.args
    dtype = value_of(node).dtype
    wide = torch.promote_types(dtype, torch.float32)  # a sum of float16 losses would overflow
    counted = add_before(node, aten.ne.Scalar, labels, ignored)
    if weight is not None:
        classes = add_before(node, aten.mul.Tensor, labels, counted)
        weights = add_before(node, aten.index.Tensor, weight, [classes])
        zero = constant_before(node, 0, value_of(node))
        counted = add_before(node, aten.where.self, counted, weights, zero)
    count = add_before(node, aten.sum.default, counted, dtype=wide)
    unreduced = add_before(node, node.target, scores, labels, weight, NO_REDUCTION, ignored)
    losses = add_before(node, operator.getitem, unreduced, 0)
    loss = losses
    if reduction != NO_REDUCTION:
        loss = add_before(node, aten.sum.default, losses, dtype=wide)
    if reduction == MEAN_REDUCTION:
        loss = add_before(node, aten.div.Tensor, loss, count)
    for part in [*node.users]:
        result = count if part.args[1] else loss
        part.replace_all_uses_with(
            add_before(node, private.TO_COPY, result, dtype=dtype) if wide != dtype else result
        )
        node.graph.erase_node(part)
    node.graph.erase_node(node)
