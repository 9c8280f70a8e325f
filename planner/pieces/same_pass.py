"""Taking a region's gradients in the forward pass, where the region ends in the loss.

The gradients are then proportional to one number, the loss's tangent. So a piece takes them for a
tangent of 1 while it still has its wide values, and the backward pass only scales the results.
The idea is that of Liger's fused loss and of Inductor's `auto_chunker`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

import torch
from torch.fx import Graph, Node

from knapbench.planner import torch_private as private
from knapbench.planner.graph.editing import add_before, constant_before

from .regions import Region
from .rules import PRODUCTS, VIEWS, name_of, operands_of, value_of

_LINEAR_IN_FIRST = {
    "_to_copy", "alias", "clone", "convert_element_type", "detach", "div", "expand", "gather",
    "getitem", "masked_fill", "mean", "neg", "new_zeros", "permute", "slice", "split",
    "split_with_sizes", "sum", "t", "zeros_like", *VIEWS,
}  # fmt: skip
# Each of these operands must be proportional to the tangent, or be zero.
_LINEAR_IN_ALL = {
    "add": (0, 1), "scatter": (0, 3), "scatter_add": (0, 3), "slice_scatter": (0, 1), "sub": (0, 1),
    "where": (1, 2),
}  # fmt: skip


def take_gradients_early(region: Region, may_move: Callable[[Node], bool]) -> bool:
    """Rewrite the graph so that the region reads no tangent. Returns whether it could."""
    graph = region.product.graph
    scaled = following(graph, filter(private.is_tangent, graph.nodes))
    outside = [node for node, _ in region.outside_reads()]
    outside += [
        size for node in region.splits for size in node.all_input_nodes if value_of(size) is None
    ]
    if not following(graph, region.splits).isdisjoint(outside):
        return False  # the gradient needs a total, so it needs a second loop
    chain = sorted(_ancestors(outside, scaled))
    gradients = [node for node in region.results() if node in scaled]
    if not chain or value_of(chain[0]).dim() or not value_of(chain[0]).is_floating_point():
        return False
    tangent, *steps = chain
    inside = [node for node in region.splits if node in scaled]
    if (
        any(name_of(node) in PRODUCTS or not may_move(node) for node in steps)
        or not all(_is_proportional(node, scaled) for node in (*steps, *inside))
        or any(region.is_wide(node, region.splits[node].result) for node in gradients)
        or not all(map(may_move, _backward_work(outside, steps)))
    ):
        return False

    unit = {tangent: constant_before(min([*steps, *inside]), 1, value_of(tangent))}
    for node in steps:
        with graph.inserting_before(node):
            unit[node] = graph.node_copy(node, lambda read: unit.get(read, read))
    for node in inside:
        for read in unit.keys() & node.all_input_nodes:
            node.replace_input_with(read, unit[read])
    for node in gradients:
        _scale(node, tangent, region)
    return True


def following(graph: Graph, sources: Iterable[Node]) -> set[Node]:
    """These nodes, and all that depend on them."""
    found = set(sources)
    for node in graph.nodes:
        if not found.isdisjoint(node.all_input_nodes):
            found.add(node)
    return found


def _ancestors(nodes: Iterable[Node], among: set[Node]) -> set[Node]:
    found: set[Node] = set()
    waiting = [*nodes]
    while waiting:
        if (node := waiting.pop()) in among and node not in found:
            found.add(node)
            waiting += node.all_input_nodes
    return found


def _backward_work(outside: list[Node], steps: list[Node]) -> set[Node]:
    """The other operators of the backward pass that the forward pass would have to run."""
    graph = outside[0].graph
    backward = {node for node in graph.nodes if private.traced_in_backward(node)}
    needed = _ancestors(
        [*outside, *(read for node in steps for read in node.all_input_nodes)], backward
    )
    return {node for node in needed if node.op == "call_function"}


def _scale(gradient: Node, tangent: Node, region: Region) -> None:
    readers = {user for user in gradient.users if user not in region.splits}
    place, factor = gradient.next, tangent
    if not value_of(gradient).dim() and value_of(gradient).dtype != value_of(tangent).dtype:
        cast = torch.ops.prims.convert_element_type.default
        factor = add_before(place, cast, tangent, value_of(gradient).dtype)
    product = add_before(place, torch.ops.aten.mul.Tensor, gradient, factor)
    gradient.replace_all_uses_with(product, readers.__contains__)


def _is_proportional(node: Node, scaled: set[Node]) -> bool:
    """Whether scaling its operands in `scaled` scales its result alike.

    A custom backward function need not be so. Nor is float16, whose small gradients are lost unless
    the tangent has been scaled up.
    """
    name = name_of(node)
    if not name or value_of(node).dtype not in (torch.bfloat16, torch.float32, torch.float64):
        return False
    operands = operands_of(node)
    places = [place for place, operand in enumerate(operands) if operand in scaled]
    if name in ("mm", "mul"):
        return len(places) == 1
    if name == "cat" or name in _LINEAR_IN_ALL:
        terms = operands if name == "cat" else [node.args[place] for place in _LINEAR_IN_ALL[name]]
        others = [operand for operand in operands if operand not in terms]
        is_sum = all(term in scaled or is_zero(term) for term in terms)
        return is_sum and scaled.isdisjoint(others) and not private.argument(node, "reduce")
    if name == "masked_fill" and not is_zero(node.args[2]):
        return False
    if name == "div" and private.argument(node, "rounding_mode"):
        return False
    is_gradient = name.endswith(("_backward", "_backward_data"))
    return (
        (is_gradient or name in _LINEAR_IN_FIRST) and places == [0] and node.args[0] is operands[0]
    )


def is_zero(value: object) -> bool:
    if not isinstance(value, Node):
        return value == 0
    name = name_of(value)
    filling = {"full": 1, "full_like": 1, "scalar_tensor": 0}.get(name)
    if filling is not None:
        return is_zero(value.args[filling])
    return name in ("new_zeros", "zeros", "zeros_like")
