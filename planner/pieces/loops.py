"""Dividing a region's results among loops, and putting each loop into the graph.

A loop computes its results from values that exist whole. So one in the backward pass repeats the
part of the forward pass that it needs, and no wide value is saved.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch.fx import Node

from knapbench.planner import torch_private as private
from knapbench.planner.graph.editing import add_before, size_before, take_source

from .body import Read, body_of
from .regions import Region
from .rules import shape_of, value_of
from .running import IN_PIECES, register
from .same_pass import following


@dataclass
class Loop:
    region: Region
    results: list[Node] = field(default_factory=list)
    nodes: set[Node] = field(default_factory=set)  # what a piece runs
    inputs: dict[Read, None] = field(default_factory=dict)  # in order
    # Nodes that come before the last result in the graph, and need an earlier one.
    postponed: list[Node] = field(default_factory=list)


def loops_of(region: Region, may_move: Callable[[Node], bool]) -> list[Loop]:
    """Each result joins the loop before it, unless it needs that loop to have ended."""
    graph, results = region.product.graph, {*region.results()}
    backward = following(graph, filter(private.starts_backward, graph.nodes))
    loops: list[Loop] = []
    finished: set[Node] = set()
    waiting: dict[Node, None] = {}  # the open loop's results, and what depends on them
    is_open = False
    for node in graph.nodes:
        if node in results:
            nodes, inputs = _needed_for(node, region, finished)
            reads = {read for read, _ in inputs}
            if not (
                is_open
                and reads.isdisjoint(waiting)
                and (node in backward) == (loops[-1].results[-1] in backward)
            ):
                finished.update(loops[-1].results if loops else ())
                nodes, inputs = _needed_for(node, region, finished)
                loops.append(Loop(region))
                is_open, waiting = True, {}
            loop = loops[-1]
            loop.results.append(node)
            loop.nodes |= nodes
            loop.inputs |= dict.fromkeys(inputs)
            loop.postponed = [reader for reader in waiting if reader not in results]
            waiting[node] = None
        elif node not in region.splits:
            depends = not waiting.keys().isdisjoint(node.all_input_nodes)
            if depends:
                waiting[node] = None
            if private.mutates(node) or (depends and not may_move(node)):
                is_open = False
    return loops


def _needed_for(result: Node, region: Region, finished: set[Node]) -> tuple[set[Node], list[Read]]:
    nodes, inputs, waiting = {result}, [], [result]
    while waiting:
        node = waiting.pop()
        sizes = [size for size in node.args if isinstance(size, Node) and value_of(size) is None]
        for read, rows in (*region.reads(node), *((size, None) for size in sizes)):
            if read in finished or not region.gives(read, rows):
                inputs.append((read, rows))
            elif read not in nodes:
                nodes.add(read)
                waiting.append(read)
    return nodes, inputs


def insert(loops: list[Loop], piece_rows: int, fused: bool) -> list[Node]:
    """Replace the region with its loops. Returns their nodes."""
    region = loops[0].region
    bodies = [
        body_of(region, sorted(loop.nodes), [*loop.inputs], loop.results, fused) for loop in loops
    ]
    grid = region.window.grid if region.window else shape_of(region.product)[:1]
    replaced: dict[Node, Node] = {}
    inserted = []
    for loop, body in zip(loops, bodies, strict=True):
        place = loop.results[-1]
        inputs = [_as_tensor(replaced.get(read, read), place) for read, _ in loop.inputs]
        shapes = [size_before(place, size) for result in loop.results for size in shape_of(result)]
        sizes = [size_before(place, size) for size in grid]
        node = add_before(place, IN_PIECES, register(body), inputs, sizes, shapes, piece_rows)
        take_source(node, region.product)
        for number, result in enumerate(loop.results):
            replaced[result] = add_before(place, operator.getitem, node, number)
            take_source(replaced[result], result)
            result.replace_all_uses_with(replaced[result], lambda user: user not in region.splits)
        for reader in loop.postponed:
            place.prepend(reader)
        inserted.append(node)
    for node in reversed(region.splits):
        node.graph.erase_node(node)
    return inserted


def _as_tensor(read: Node, place: Node) -> Node:
    if value_of(read) is not None:
        return read
    dtype = torch.int64 if isinstance(read.meta["val"], int | torch.SymInt) else torch.float64
    return add_before(
        place, torch.ops.aten.scalar_tensor.default, read, dtype=dtype, device=torch.device("cpu")
    )
