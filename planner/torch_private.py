"""Every private PyTorch name that the planner uses, and nothing else."""

from __future__ import annotations

import importlib
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any
from unittest import mock

import networkx
import torch
from torch.fx import Graph, Node

from .versions import check_torch_version

check_torch_version()

partitioners: Any = importlib.import_module("torch._functorch.partitioners")
config: Any = importlib.import_module("torch._functorch.config")
_knapsack: Any = importlib.import_module("torch._functorch._activation_checkpointing.knapsack")

if TYPE_CHECKING:
    CustomKnapsackSolver = object
else:
    from torch._inductor.custom_graph_pass import CustomKnapsackSolver as CustomKnapsackSolver

NodeInfo = Any
Chooser = Callable[[Graph, NodeInfo, float], list[Node]]

# Our name for each of PyTorch's solvers: its name in PyTorch's config, and the function.
SOLVERS = {
    "torch-dp": ("dp", _knapsack.dp_knapsack),
    "torch-hirschberg": (
        "dp_knapsack_sliding_hirschberg",
        _knapsack.dp_knapsack_sliding_hirschberg,
    ),
    "torch-greedy": ("greedy", _knapsack.greedy_knapsack),
    "torch-ilp": ("ilp", _knapsack.ilp_knapsack),
}

size_of: Callable[[Node], int] = partitioners._size_of
must_recompute: Callable[[Node], bool] = partitioners.must_recompute
is_tangent: Callable[[Node], bool] = partitioners._is_tangent
_pytorchs_choice: Chooser = partitioners.choose_saved_values_set


def real_tensors() -> AbstractContextManager[None]:
    """Suspend the fake tensors under which the partitioner runs."""
    suspended: AbstractContextManager[None] = partitioners.no_dispatch()
    return suspended


def settings(**values: Any) -> AbstractContextManager[None]:
    """Change the partitioner's settings for a while."""
    patched: AbstractContextManager[None] = config.patch(**values)
    return patched


@contextmanager
def choosing_with(solver: Any, chooser: Chooser) -> Iterator[None]:
    """Let `chooser` pick the saved values wherever `solver` is the configured solver.

    PyTorch skips its solver at budgets 0 and 1 and whenever a cheaper cut fits, so the public
    hook can neither report every graph nor hold a peak budget.
    """
    with _hook_lock:
        _choosers[solver] = chooser
        partitioners.choose_saved_values_set = _choose
    try:
        with settings(activation_memory_budget_solver=solver):
            yield
    finally:
        with _hook_lock:
            del _choosers[solver]
            if not _choosers:
                partitioners.choose_saved_values_set = _pytorchs_choice


_hook_lock = threading.Lock()
_choosers: dict[Any, Chooser] = {}


def _choose(joint_graph: Graph, node_info: NodeInfo, memory_budget: float = 1) -> list[Node]:
    chooser = _choosers.get(config.activation_memory_budget_solver, _pytorchs_choice)
    return chooser(joint_graph, node_info, memory_budget)


def flow_network(graph: Graph, info: NodeInfo, level: int) -> tuple[Any, list[Node]]:
    """The networkx graph that PyTorch would cut, unsolved, and the nodes that it bans.

    Level 0 is PyTorch's default; 1 and 2 are its ever more willing attempts to recompute.
    """
    level = 2 if config.aggressive_recomputation else level
    options = partitioners.MinCutOptions(
        ban_if_used_far_apart=level < 1 and config.ban_recompute_used_far_apart,
        ban_if_long_fusible_chains=level < 1 and config.ban_recompute_long_fusible_chains,
        ban_if_materialized_backward=level < 1 and config.ban_recompute_materialized_backward,
        ban_if_not_in_allowlist=level < 2 and config.ban_recompute_not_in_allowlist,
        ban_if_reduction=config.ban_recompute_reductions,
    )
    caught: list[Any] = []
    thread, minimum_cut = threading.get_ident(), networkx.minimum_cut

    def catch(network: Any, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() != thread:
            return minimum_cut(network, *args, **kwargs)
        caught.append(network)
        return 0, (set(), set())

    with mock.patch.object(networkx, "minimum_cut", catch):
        _, banned = partitioners.solve_min_cut(graph, info, options)
    return caught[0], list(banned)


def knapsack_items(info: NodeInfo, banned: list[Node]) -> list[Node]:
    """The banned nodes that PyTorch offers to its solver, in its order."""
    from torch._inductor.fx_utils import get_node_storage

    inputs = {get_node_storage(node) for node in info.inputs}
    items = [
        node
        for node in banned
        if is_used_by_backward(node)
        and (get_node_storage(node) not in inputs or partitioners.is_non_builtin_to_include(node))
        and not must_save(node)
    ]
    return sorted(items, key=size_of, reverse=True)


def is_used_by_backward(node: Node) -> bool:
    return bool(vars(node)["dist_from_bw"] < 1e9)


def must_save(node: Node) -> bool:
    return bool(node.meta.get("recompute") == partitioners.CheckpointPolicy.MUST_SAVE)


def pin(node: Node, recompute: bool) -> None:
    """Leave PyTorch's next min-cut no choice about this node."""
    policy = partitioners.CheckpointPolicy
    node.meta["recompute"] = policy.MUST_RECOMPUTE if recompute else policy.MUST_SAVE


def packet_of(node: Node) -> Any:
    """The operator without its overload."""
    return getattr(node.target, "_overloadpacket", node.target)


def operator_name(node: Node) -> str:
    packet = packet_of(node)
    return str(getattr(packet, "__name__", packet))


def is_foreign_operator(node: Node) -> bool:
    """A custom or higher-order operator, whose work PyTorch cannot see."""
    if isinstance(node.target, torch._ops.OpOverload):
        return node.target.namespace not in {"aten", "prims", "prim", "_c10d_functional"}
    return isinstance(node.target, torch._ops.HigherOrderOperator)


def aliases_first_argument(node: Node) -> bool:
    if not isinstance(node.target, torch._ops.OpOverload):
        return False
    returns = node.target._schema.returns
    declared = bool(returns) and returns[0].alias_info is not None
    return declared or operator_name(node) == "_unsafe_view"


def mutates(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def argument(node: Node, name: str) -> Any:
    """An operator's argument by name, or None where it has none or leaves the default."""
    names = [each.name for each in getattr(node.target, "_schema").arguments]  # noqa: B009
    return (dict(zip(names, node.args, strict=False)) | dict(node.kwargs)).get(name)


def hint(size: Any) -> int:
    """A size as it was in the traced call, without adding a guard."""
    if isinstance(size, int):
        return size
    guess = getattr(partitioners, "optimization_hint", None) or partitioners.size_hint
    return int(guess(size, fallback=4096))


def flop_formulas() -> Mapping[Any, Callable[..., Any]]:
    from torch.utils.flop_counter import flop_registry

    return flop_registry


def compiling_for_inductor() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != "torch._inductor.compile_fx":
        frame = frame.f_back
    return frame is not None


def compiling_frame() -> int | None:
    """Dynamo's number for the code being compiled, which a recompilation keeps."""
    compile_id = torch._guards.CompileContext.current_compile_id()
    return None if compile_id is None else compile_id.frame_id


def compiled_training_graphs() -> list[Any]:
    """The autograd function of every training graph that this process has compiled."""
    functions = torch.autograd.Function.__subclasses__()
    return [each for each in functions if hasattr(each, "_aot_id") and "forward" in vars(each)]


def compiling_in_process() -> AbstractContextManager[None]:
    """No pool of compiler processes, each of which would import torch again."""
    inductor_config: Any = importlib.import_module("torch._inductor.config")
    patched: AbstractContextManager[None] = inductor_config.patch(compile_threads=1)
    return patched


def prepare_inductor_for_cpu() -> None:
    """Do now what Inductor would do on its first compile in every process."""
    from torch._inductor import cpu_vec_isa
    from torch._inductor.fx_passes import joint_graph, post_grad

    cpu_vec_isa.pick_vec_isa()
    if not torch.backends.cuda.is_built():  # else the patterns may start CUDA, which cannot fork
        joint_graph.lazy_init(torch.device("cpu"))
        post_grad.lazy_init()


def fake_tensor_mode() -> Any:
    from torch._subclasses.fake_tensor import FakeTensorMode

    return FakeTensorMode(allow_non_fake_inputs=True)


def replace_tensors(module: torch.nn.Module, new: Callable[[torch.Tensor], torch.Tensor]) -> None:
    """Swap the module's own parameters, buffers and plain tensor attributes."""
    tables: tuple[dict[str, Any], ...] = (module._parameters, module._buffers, vars(module))
    for table in tables:
        table.update({name: new(old) for name, old in table.items() if torch.is_tensor(old)})


def memory_events(profile: torch.profiler.profile, device: torch.device) -> list[int]:
    """The bytes of each allocation, and minus those of each release, in order of time."""
    profiler: Any = profile.profiler
    events = [
        event
        for event in profiler.kineto_results.events()
        if event.name() == "[memory]" and event.device_type().name == device.type.upper()
    ]
    return [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
