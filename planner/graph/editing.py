"""Adding nodes to a traced graph, each with the fake value that the compiler expects."""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from knapbench.planner import torch_private as private

_SOURCE = ("stack_trace", "nn_module_stack", "fwd_nn_module_stack")


def add_before(place: Node, target: Any, *args: Any, **kwargs: Any) -> Node:
    with place.graph.inserting_before(place):
        node = place.graph.call_function(target, args, kwargs)
    fake_args, fake_kwargs = map_arg((args, kwargs), lambda argument: argument.meta["val"])
    with private.fake_mode_of(place.graph):
        node.meta["val"] = target(*fake_args, **fake_kwargs)
    take_source(node, place)
    return node


def take_source(node: Node, other: Node) -> None:
    """Give a node the module and the source line of another."""
    node.meta |= {key: other.meta[key] for key in _SOURCE if key in other.meta}


def constant_before(place: Node, number: Any, like: torch.Tensor) -> Node:
    target = torch.ops.aten.scalar_tensor.default
    return add_before(place, target, number, dtype=like.dtype, device=like.device)


def size_before(place: Node, size: Any) -> Node | int:
    """A size as an argument. It must be a polynomial in the sizes that the graph is given."""
    symbols = size_inputs(place.graph)

    def node_of(formula: Any) -> Node | int:
        if formula.is_Integer:
            return int(formula)
        if formula.is_Symbol:
            return symbols[formula]
        terms = [formula.base] * int(formula.exp) if formula.is_Pow else formula.args
        result, *others = map(node_of, terms)
        for other in others:
            result = add_before(
                place, operator.add if formula.is_Add else operator.mul, result, other
            )
        return result

    return size if isinstance(size, int) else node_of(private.formula_of(size))


def detach_sizes(graph: Graph) -> None:
    """Compute sizes from the graph's inputs, so that asking for one reads no tensor."""
    for target in (torch.ops.aten.sym_size.int, torch.ops.aten.sym_numel.default):
        for node in graph.find_nodes(op="call_function", target=target):
            size = node.meta["val"]
            if can_compute(graph, size) and isinstance(computed := size_before(node, size), Node):
                node.replace_all_uses_with(computed)
                graph.erase_node(node)


def can_compute(graph: Graph, size: Any) -> bool:
    """Whether `size_before` can give this size."""
    if isinstance(size, int):
        return True
    formula = private.formula_of(size)
    return formula.free_symbols <= size_inputs(graph).keys() and bool(formula.is_polynomial())


def size_inputs(graph: Graph) -> dict[Any, Node]:
    inputs = graph.find_nodes(op="placeholder")
    sizes = [node for node in inputs if isinstance(node.meta.get("val"), torch.SymInt)]
    return {private.formula_of(node.meta["val"]): node for node in sizes}
