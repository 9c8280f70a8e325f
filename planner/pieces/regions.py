"""Finding a region: the operators around a product that widens each row, forward and backward.

A value is wide if its rows are longer than those that enter the product, and thin if they are
shorter. A region has the operators that make or read its wide values, and the thin ones between.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch.fx import Node

from knapbench.planner import torch_private as private
from knapbench.planner.graph.editing import can_compute

from .rules import (
    PRODUCTS,
    RESULT,
    Rows,
    Split,
    Window,
    name_of,
    operands_of,
    shape_of,
    split_of,
    value_of,
    width_of,
)

_LEAST_WIDENING = 2


@dataclass
class Region:
    product: Node  # the one that it was grown from
    splits: dict[Node, Split] = field(default_factory=dict)
    window: Window | None = None

    @property
    def depth(self) -> int:
        return depth_of(self.product)

    def is_wide(self, node: Node, rows: object) -> bool:
        return isinstance(rows, Rows) and width_of(node, rows) > self.depth

    def reads(self, node: Node) -> Iterator[tuple[Node, Rows | None]]:
        return zip(operands_of(node), self.splits[node].operands, strict=True)

    def gives(self, node: Node, rows: Rows | None) -> bool:
        """Whether a piece of the region has the piece of this value that has these rows."""
        return node in self.splits and self.splits[node].result == rows

    def outside_reads(self) -> list[tuple[Node, Rows | None]]:
        reads = (read for node in self.splits for read in self.reads(node))
        return [*dict.fromkeys(read for read in reads if not self.gives(*read))]

    def results(self) -> list[Node]:
        """The nodes whose whole value is needed."""
        read_whole = {node for node, _ in self.outside_reads()}
        return [
            node
            for node in self.splits
            if node in read_whole or any(user not in self.splits for user in node.users)
        ]


def depth_of(product: Node) -> int:
    """The length of the rows that enter a product."""
    return int(shape_of(operands_of(product)[-1])[0])


def widens(node: Node) -> bool:
    if name_of(node) not in PRODUCTS:
        return False
    depth, width = shape_of(operands_of(node)[-1])
    return isinstance(depth, int) and isinstance(width, int) and width >= _LEAST_WIDENING * depth


def region_around(product: Node, may_move: Callable[[Node], bool]) -> Region | None:
    """None if running it in pieces would save too little, or cannot be done."""
    region = Region(product)
    waiting = deque([(product, RESULT, Rows(0, 0))])
    while waiting:
        node, place, rows = waiting.popleft()
        split = split_of(node, place, rows) if node not in region.splits else None
        if split is None or not may_move(node) or not _admit(region, node, split):
            continue
        waiting += (
            (read, RESULT, held)
            for read, held in region.reads(node)
            if held and region.is_wide(read, held)
        )
        result = split.result
        if isinstance(result, Rows) and width_of(node, result) != region.depth:
            readers = [user for user in node.users if node in operands_of(user)]
            waiting += ((user, operands_of(user).index(node), result) for user in readers)
    _trim(region)
    return region if product in region.splits and _is_usable(region) else None


def _admit(region: Region, node: Node, split: Split) -> bool:
    tensors = [*zip((*operands_of(node), node), (*split.operands, split.result), strict=True)]
    rows = [(tensor, held) for tensor, held in tensors if isinstance(held, Rows)]
    windows = {held.window for _, held in rows} | {region.window}
    is_thin = all(width_of(*pair) < region.depth for pair in rows) and name_of(node) not in PRODUCTS
    if len(windows - {None}) > 1 or not (is_thin or any(region.is_wide(*pair) for pair in rows)):
        return False
    region.splits[node], region.window = split, next(filter(None, windows), None)
    return True


def _trim(region: Region) -> None:
    """Leave out the thin values that lead to no wide one. Put the rest in the graph's order."""
    for part in [*filter(private.is_part, region.splits)]:
        if not region.gives(*next(region.reads(part))):
            del region.splits[part]
    for node in sorted(region.splits, reverse=True):
        tensors = [*region.reads(node), (node, region.splits[node].result)]
        is_needed = any(user in region.splits for user in node.users) or private.is_part(node)
        if not is_needed and not any(region.is_wide(*pair) for pair in tensors):
            del region.splits[node]
    region.splits = {node: region.splits[node] for node in sorted(region.splits)}


def _is_usable(region: Region) -> bool:
    results = region.results()
    if not all(isinstance(node.meta["val"], torch.Tensor) for node in results):
        return False
    # A loop gives new contiguous tensors, and a reader may rely on the layout that was traced.
    if not all(private.is_contiguous_as_traced(value_of(node)) for node in results):
        return False
    sizes = [size for node in (region.product, *results) for size in shape_of(node)]
    sizes += region.window.grid if region.window else ()
    if not all(can_compute(region.product.graph, size) for size in sizes):
        return False
    made = [(node, split.result) for node, split in region.splits.items()]
    inside = [pair for pair in made if pair[0] not in results and allocates(pair[0])]
    whole = [*region.outside_reads(), *(pair for pair in made if pair[0] in results)]
    return _row_bytes(region, inside) > _row_bytes(region, whole) / 2


def allocates(node: Node) -> bool:
    return not private.aliases_first_argument(node) and not private.is_part(node)


def _row_bytes(region: Region, values: Sequence[tuple[Node, object]]) -> int:
    return sum(
        width_of(node, rows) * int(value_of(node).dtype.itemsize)
        for node, rows in values
        if isinstance(rows, Rows) and region.is_wide(node, rows)
    )
