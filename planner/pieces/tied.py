"""Adding an embedding's gradient to that of the head which shares its weight, row by row.

Autograd fills a second matrix of the weight's size, and adds the two into a third. Once the logits
are in pieces, those three matrices are the step's peak.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Graph, Node

from knapbench.planner import torch_private as private
from knapbench.planner.graph.editing import add_before, constant_before, take_source

from .regions import allocates
from .rules import name_of, shape_of, value_of
from .running import IN_PIECES
from .same_pass import following, is_zero

aten = torch.ops.aten


def add_rows_directly(graph: Graph) -> None:
    backward = following(graph, filter(private.is_tangent, graph.nodes))
    for total in graph.find_nodes(op="call_function", target=aten.add.Tensor):
        if len(total.all_input_nodes) != 2 or total.kwargs:
            continue
        for sparse, dense in (total.all_input_nodes, total.all_input_nodes[::-1]):
            if _can_take_rows(dense, total, backward) and (rows := _rows_of(sparse, total)):
                added = add_before(total, aten.index_put.default, dense, *rows, True)
                take_source(added, sparse)
                added.meta["in_place"] = True
                total.replace_all_uses_with(added)
                graph.erase_node(total)
                break


def overwrite_in_place(graph: Graph) -> None:
    """For `aot_eager`, once the plan is in effect. Inductor finds these by itself."""
    for node in graph.nodes:
        if node.meta.get("in_place") and node.target is aten.index_put.default:
            node.target = aten.index_put_.default
            private.confine(node, to_backward=True)


def _can_take_rows(dense: Node, total: Node, backward: set[Node]) -> bool:
    """Whether it has the sum's layout, and the backward pass made it for the sum alone."""
    if not name_of(dense) or _layout(dense) != _layout(total):
        return False
    if value_of(total).dtype not in (torch.float32, torch.float64):
        return False  # many small rows would be lost to rounding
    while len(dense.users) == 1 and name_of(dense) in ("permute", "t", "view"):
        dense = dense.all_input_nodes[0]
    is_new = (name_of(dense) and allocates(dense)) or _is_result_of_loop(dense)
    return len(dense.users) == 1 and dense in backward and bool(is_new)


def _layout(node: Node) -> str:
    return str((value_of(node).dtype, shape_of(node), value_of(node).stride()))


def _is_result_of_loop(node: Node) -> bool:
    return private.is_part(node) and node.all_input_nodes[0].target is IN_PIECES


def _rows_of(sparse: Node, total: Node) -> tuple[Any, Any] | None:
    """The indices and the rows of an embedding's gradient, as either backend traces it."""
    name = name_of(sparse)
    if not name or len(sparse.users) > 1 or _layout(sparse) != _layout(total):
        return None
    if name == "embedding_dense_backward" and not private.argument(sparse, "scale_grad_by_freq"):
        rows, tokens, _, padding, _ = sparse.args
        if padding == -1:
            return [tokens], rows
        counts = add_before(total, aten.ne.Scalar, tokens, padding)
        indices: Any = [tokens]
        mask: Any = add_before(total, aten.unsqueeze.default, counts, -1)
    elif name == "_unsafe_masked_index_put_accumulate" and is_zero(sparse.args[0]):
        _, mask, indices, rows = sparse.args
        readers = indices[0].users if len(indices) == 1 else ()
        if not any(name_of(user) == "embedding" for user in readers):
            return None  # only an embedding has checked that the masked indices are in range
    else:
        return None
    zero = constant_before(total, 0, value_of(sparse))
    return indices, add_before(total, aten.where.self, mask, rows, zero)
