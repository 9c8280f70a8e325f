"""A copy of a joint graph in which some regions are loops."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto

from torch.fx import Graph, Node

from knapbench.planner import torch_private as private
from knapbench.planner.graph.costs import CostFunction, cost_of
from knapbench.planner.graph.editing import detach_sizes
from knapbench.planner.graph.joint import JointGraph
from knapbench.planner.graph.purity import Purity, declare_pure

from .loops import insert, loops_of
from .losses import expose_reductions
from .regions import Region, region_around
from .running import IN_PIECES, workspace_bytes
from .same_pass import take_gradients_early
from .tied import add_rows_directly

declare_pure(IN_PIECES)


class Scope(Enum):
    """Which regions are split. A loss is one whose gradients can be taken in the forward pass."""

    LOSSES = auto()
    ALL = auto()
    ALL_REPEATED = auto()  # even a loss runs again, so that its weight's gradient is not saved


class SplitGraph:
    """`piece_rows` has the most rows in a piece, by the name of the product in each region.

    A region that cannot be split stays as it is.
    """

    def __init__(
        self,
        whole: JointGraph,
        piece_rows: Mapping[str, int],
        users_cost: CostFunction | None = None,
        scope: Scope = Scope.ALL,
    ) -> None:
        self.scope = scope
        self._whole, self.piece_rows, self._users_cost = whole, piece_rows, users_cost
        self.loops: dict[str, list[Node]] = {}  # of each region that was split
        self.added_cost = 0.0  # of what the loops of the backward pass repeat
        self.fx, copies = _copy_of(whole.nodes[-1].graph)
        self._fixed = {
            copies[node]
            for node, purity in zip(whole.nodes, whole.purity, strict=True)
            if purity != Purity.PURE or private.is_saved_on_request(node)
        }
        detach_sizes(self.fx)
        expose_reductions(self.fx)
        left = {node.name: copies[node] for node in whole.nodes if node.name in piece_rows}
        for name in [*left]:
            region = region_around(left[name], self._may_move) if name in left else None
            if region is None:
                continue
            is_loss = scope != Scope.ALL_REPEATED and take_gradients_early(region, self._may_move)
            if is_loss or scope != Scope.LOSSES:
                left = {name: node for name, node in left.items() if node not in region.splits}
                self.loops[name] = self._split(region, piece_rows[name])
        add_rows_directly(self.fx)
        for node in reversed(self.fx.nodes):
            if not node.users and node.op == "call_function" and self._may_move(node):
                self.fx.erase_node(node)

    def joint(self) -> JointGraph:
        whole = self._whole
        info = private.classify_copy(self.fx, whole.nodes[-1].graph, whole.info)
        return JointGraph(self.fx, info, self._users_cost, whole.symbols)

    def _may_move(self, node: Node) -> bool:
        return node.op != "output" and node not in self._fixed

    def _split(self, region: Region, piece_rows: int) -> list[Node]:
        with private.assuming_sizes(self._whole.symbols):
            costs = {node: cost_of(node, self._users_cost) or 0 for node in region.splits}
        loops = loops_of(region, self._may_move)
        nodes = insert(loops, piece_rows, self._whole.fused)
        for loop, node in zip(loops, nodes, strict=True):
            node.meta["cost"] = sum(costs[member] for member in sorted(loop.nodes))
            node.meta["workspace_bytes"] = workspace_bytes(node)
        self.added_cost += max(sum(node.meta["cost"] for node in nodes) - sum(costs.values()), 0)
        return nodes


def _copy_of(graph: Graph) -> tuple[Graph, dict[Node, Node]]:
    copy = Graph(graph.owning_module)
    copies: dict[Node, Node] = {}
    for node in graph.nodes:
        copies[node] = copy.node_copy(node, copies.__getitem__)
    return copy, copies
