"""Every private PyTorch name that the planner uses, and nothing else."""

from __future__ import annotations

import copy
import ctypes
import functools
import importlib
import inspect
import operator
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode

from .versions import check_torch_version, moved

check_torch_version()


def _find(module: str, name: str = "") -> Any:
    """A private module or name, or else an error that says which one has moved."""
    try:
        found = importlib.import_module(module)
        return operator.attrgetter(name)(found) if name else found
    except (ImportError, AttributeError) as error:
        raise moved(f"it has no {module}.{name}".rstrip(".")) from error


_PARTITIONERS = "torch._functorch.partitioners"
partitioners = _find(_PARTITIONERS)
config = _find("torch._functorch.config")
_autograd: Any = torch.autograd
_SUBGRAPH_PARTITIONERS = {"run_joint_graph_passes_on_hops", "create_partitioned_graph"}

if TYPE_CHECKING:
    CustomKnapsackSolver = object
else:
    CustomKnapsackSolver = _find("torch._inductor.custom_graph_pass", "CustomKnapsackSolver")

NodeInfo = Any
Chooser = Callable[[Graph, NodeInfo, float], list[Node]]

# Our name for each of PyTorch's solvers: its name in PyTorch's config, and the function.
SOLVERS = {
    ours: (theirs, _find("torch._functorch._activation_checkpointing.knapsack", function))
    for ours, theirs, function in (
        ("torch-dp", "dp", "dp_knapsack"),
        ("torch-hirschberg", "dp_knapsack_sliding_hirschberg", "dp_knapsack_sliding_hirschberg"),
        ("torch-greedy", "greedy", "greedy_knapsack"),
        ("torch-ilp", "ilp", "ilp_knapsack"),
    )
}

SCALARS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)

size_of: Callable[[Node], int] = _find(_PARTITIONERS, "_size_of")
must_recompute: Callable[[Node], bool] = _find(_PARTITIONERS, "must_recompute")
is_tangent: Callable[[Node], bool] = _find(_PARTITIONERS, "_is_tangent")
pytorchs_choice: Chooser = _find(_PARTITIONERS, "choose_saved_values_set")
_AotAutograd = _find("torch._functorch._aot_autograd.runtime_wrappers", "AOTDispatchAutograd")
_OutputGraph = _find("torch._dynamo.output_graph", "OutputGraph")


def real_tensors() -> AbstractContextManager[None]:
    """Suspend the fake tensors under which the partitioner runs."""
    suspended: AbstractContextManager[None] = partitioners.no_dispatch()
    return suspended


def settings(**values: Any) -> AbstractContextManager[None]:
    """Change the partitioner's settings for a while."""
    patched: AbstractContextManager[None] = config.patch(**values)
    return patched


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Give one of a class's or a module's own attributes another value for a while."""
    original = vars(owner)[name]
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


class _Listener(NamedTuple):
    chooser: Chooser
    claim: Callable[[Any], None] | None


_listeners: dict[int, _Listener] = {}  # by the id of the solver that stands for each
_hook_lock = threading.RLock()  # the garbage collector may remove a listener at any moment
_installed_hooks = ExitStack()


@contextmanager
def choosing_with(
    solver: Any, chooser: Chooser, claim: Callable[[Any], None] | None = None
) -> Iterator[None]:
    """Let `chooser` pick the saved values wherever `solver` is the configured solver.

    `claim` is then given the autograd function of each training graph. PyTorch skips its solver at
    budgets 0 and 1 and whenever a cheaper cut fits, so the public hook can neither report every
    graph nor hold a peak budget.
    """
    remove = add_chooser(solver, chooser, claim)
    try:
        with settings(activation_memory_budget_solver=solver):
            yield
    finally:
        remove()


def add_chooser(
    solver: Any, chooser: Chooser, claim: Callable[[Any], None] | None = None
) -> Callable[[], None]:
    """Returns the function that removes it again, which does not keep `solver` alive."""
    key = id(solver)

    def remove() -> None:
        with _hook_lock:
            _listeners.pop(key, None)
            if not _listeners:
                _installed_hooks.close()

    with _hook_lock:
        is_first = not _listeners
        _listeners[key] = _Listener(chooser, claim)
        if is_first:
            _install_hooks()
    return remove


def _listener() -> _Listener | None:
    return _listeners.get(id(config.activation_memory_budget_solver))


def _install_hooks() -> None:
    make_function, call_backend = _AotAutograd.post_compile, _OutputGraph.call_user_compiler

    def choose(joint_graph: Graph, node_info: NodeInfo, memory_budget: float = 1) -> list[Node]:
        listener = _listener()
        chooser = listener.chooser if listener else pytorchs_choice
        return chooser(joint_graph, node_info, memory_budget)

    def make_and_claim(*args: Any, **kwargs: Any) -> Any:
        earlier, listener = {*compiled_training_graphs()}, _listener()
        compiled = make_function(*args, **kwargs)
        if listener and listener.claim:
            for function in {*compiled_training_graphs()} - earlier:
                listener.claim(function)
        return compiled

    def call_with_callers_budget(*args: Any, **kwargs: Any) -> Any:
        with settings(**_budget_of_backward_caller()):
            return call_backend(*args, **kwargs)

    for owner, name, hook in (
        (partitioners, "choose_saved_values_set", choose),
        (_AotAutograd, "post_compile", staticmethod(make_and_claim)),
        (_OutputGraph, "call_user_compiler", call_with_callers_budget),
    ):
        _installed_hooks.enter_context(replaced(owner, name, hook))


def _budget_of_backward_caller() -> dict[str, Any]:
    """Settings belong to a thread, and CUDA's backward pass has a thread of its own.

    Autograd carries the context of whoever called `backward()` there, but does not enter it.
    """
    if _listener() or not torch._C._is_key_in_tls("context"):
        return {}
    if (caller := torch._C._get_obj_in_tls("context")) is None or not caller.copy().run(_listener):
        return {}
    names = ("activation_memory_budget", "activation_memory_budget_solver")
    return {name: caller.copy().run(getattr, config, name) for name in names}


def guard_sizes(sizes: Iterable[torch.SymInt], admits: Callable[[dict[str, int]], bool]) -> None:
    """Have Dynamo use the graph that it is compiling only for sizes that `admits` accepts.

    A guard of the shape environment would be fixed now, and could clash with `mark_dynamic`.
    """
    guards = _find("torch._dynamo.guards")
    sources = {
        symbol.name: found[0].name
        for size in sizes
        for symbol in size.node.expr.free_symbols
        if (found := size.node.shape_env.var_to_sources.get(symbol)) and not found[0].is_ephemeral()
    }
    code = "admits({" + ", ".join(f"{name!r}: {text}" for name, text in sources.items()) + "})"

    def add_guard(builder: Any, guard: Any) -> None:
        names = {**guards._get_closure_vars(), "admits": admits}
        reason = "knapbench: the graph's plan is for other sizes"
        builder.add_python_lambda_leaf_guard_to_root([code], [reason], names)

    if sources:
        guards.install_guard(
            _find("torch._dynamo.source", "ShapeEnvSource")().make_guard(add_guard)
        )


def min_cut(
    graph: Graph, info: NodeInfo, level: int, dropped: list[Node]
) -> tuple[list[Node], list[Node]]:
    """What PyTorch saves, and what it bans from being recomputed, if it may not ban `dropped`.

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
    saved, banned = partitioners.solve_min_cut(graph, info, options, set(dropped))
    return list(saved), list(banned)


def knapsack_items(info: NodeInfo, banned: list[Node]) -> list[Node]:
    """The banned nodes that PyTorch offers to its solver unless they must be saved, in order."""
    from torch._inductor.fx_utils import get_node_storage

    inputs = {get_node_storage(node) for node in info.inputs}
    items = [
        node
        for node in banned
        if is_used_by_backward(node)
        and (get_node_storage(node) not in inputs or partitioners.is_non_builtin_to_include(node))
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


def unpin(node: Node) -> None:
    node.meta.pop("recompute", None)


def confine(node: Node, to_backward: bool) -> None:
    """Keep a node with an effect out of the other pass, where it would survive as dead code."""
    node.meta["partitioner_tag"] = "must_be_in_backward" if to_backward else "must_be_in_forward"


def store_under_inductor(node: Node) -> None:
    """Have it computed here, not in each reader. Images are left free to be channels-last."""
    node.meta["inductor_realize_to_strides"] = node.meta["val"].dim() != 4


def is_saved_on_request(node: Node) -> bool:
    """Marked to be saved, and not by a checkpoint."""
    return must_save(node) and not has_checkpoint_mark(node)


def withdraw_checkpoint(node: Node) -> None:
    """Take back the user's request to recompute this node, unless it is a collective."""
    if must_recompute(node) and "c10d" not in (qualified_name(node.target) or ""):
        del node.meta["recompute"]
        for part in filter(is_part, node.users):
            withdraw_checkpoint(part)


@contextmanager
def marking(nodes: list[Node], must_save: bool) -> Iterator[None]:
    """For a while, PyTorch's min-cut may not recompute these nodes, or else sees them unmarked."""
    marks = {node: node.meta.pop("recompute") for node in nodes if "recompute" in node.meta}
    for node in nodes if must_save else ():
        pin(node, recompute=False)
    try:
        yield
    finally:
        for node in nodes:
            unpin(node)
        for node, mark in marks.items():
            node.meta["recompute"] = mark


def has_checkpoint_mark(node: Node) -> bool:
    if "recompute" not in node.meta or "ac_graph_id" not in node.meta:
        return must_recompute(node)
    # PyTorch has reasons of its own to save these.
    return not (must_save(node) and (has_backward_hook(node) or any(map(mutates, node.users))))


def has_backward_hook(node: Node) -> bool:
    return bool(node.meta.get("has_backward_hook"))


def starts_backward(node: Node) -> bool:
    """A tangent, or an effect that belongs to the backward pass."""
    return is_tangent(node) or bool(partitioners._must_be_in_backward(node))


def traced_in_backward(node: Node) -> bool:
    return node.meta.get("partitioner_tag") == "is_backward"


def is_part(node: Node) -> bool:
    """Whether this picks one result of an operator that has several."""
    return node.target is operator.getitem


def device_of(node: Node) -> torch.device:
    value = node.meta["val"]
    return torch.device((value[0] if isinstance(value, tuple | list) else value).device)


def fake_like(node: Node, make: Callable[[], torch.Tensor]) -> torch.Tensor:
    """What `make` returns among the fake tensors of this node's graph."""
    mode: Any = torch._guards.detect_fake_mode(node.meta["val"])
    with mode:
        return make()


def parameter_inputs(info: NodeInfo) -> set[Node]:
    """The graph's inputs that are parameters, frozen ones and shards included."""
    tensors = {node: node.meta["val"] for node in info.inputs if is_tensor(node)}
    mode: Any = torch._guards.detect_fake_mode([*tensors.values()])
    traced = [*mode.fake_tensor_converter.meta_converter.tensor_memo.values()] if mode else []
    storages = {
        part.untyped_storage()
        for tensor in traced
        if isinstance(tensor, torch.nn.Parameter)
        for part in plain_parts(tensor)
        if part.layout == torch.strided
    }
    return {
        node
        for node, value in tensors.items()
        if value.layout == torch.strided and value.untyped_storage() in storages
    }


def is_tensor(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor)


def plain_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    """The tensors inside a wrapper, such as a DTensor's shard, or else the tensor itself."""
    if (flatten := getattr(tensor, "__tensor_flatten__", None)) is None:
        return [tensor]
    inner = (getattr(tensor, name) for name in flatten()[0])
    return [part for held in inner if torch.is_tensor(held) for part in plain_parts(held)]


def add_to_forward(info: NodeInfo, node: Node) -> None:
    """Tell the partitioner of a node that was inserted into the forward pass."""
    info._required_fw_nodes.add(node)
    vars(node)["dist_from_bw"] = 1 + min(vars(user)["dist_from_bw"] for user in node.users)
    forward = filter(info.is_required_fw, node.graph.nodes)
    info.fw_order.update({member: place for place, member in enumerate(forward)})
    info.__dict__.pop("required_fw_nodes", None)


def changed_inputs(nodes: list[Node]) -> list[Node]:
    """What the forward pass overwrites: in the graph, or by an output that is copied back."""
    changed = [n.all_input_nodes[0] for n in nodes if mutates(n) and not starts_backward(n)]
    outputs = nodes[-1].meta.get("desc") or ()
    copied_back = [output.mutated_input for output in outputs if hasattr(output, "mutated_input")]
    return changed + [
        n for n in nodes if n.op == "placeholder" and n.meta.get("desc") in copied_back
    ]


def qualified_name(target: Any) -> str | None:
    """An operator's name as "namespace::name", or None for any other object."""
    overload = getattr(target, "_opoverload", target)  # what torch.library.custom_op returns
    packet = getattr(overload, "_overloadpacket", overload)
    is_operator = isinstance(packet, torch._ops.OpOverloadPacket)
    return str(packet._qualified_op_name) if is_operator else None


def is_higher_order(node: Node) -> bool:
    return isinstance(node.target, torch._ops.HigherOrderOperator)


def nodes_inside(node: Node) -> list[Node]:
    """The nodes of a higher-order operator's subgraphs."""
    names = [str(read.target) for read in node.all_input_nodes if read.op == "get_attr"]
    held = [operator.attrgetter(name)(node.graph.owning_module) for name in names]
    return [inner for body in held if isinstance(body, GraphModule) for inner in body.graph.nodes]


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
    return is_higher_order(node)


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
    names = [formal.name for formal in getattr(node.target, "_schema").arguments]  # noqa: B009
    return (dict(zip(names, node.args, strict=False)) | dict(node.kwargs)).get(name)


_assumed_sizes: ContextVar[Mapping[str, int]] = ContextVar("assumed_sizes")


@contextmanager
def assuming_sizes(sizes: Mapping[str, int]) -> Iterator[None]:
    token = _assumed_sizes.set(sizes)
    try:
        yield
    finally:
        _assumed_sizes.reset(token)


def symbols_in(nodes: list[Node]) -> tuple[dict[str, int], list[str]]:
    """The hint of each symbolic size, and the names of those whose hint is only a guess."""
    values = (node.meta.get("val") for node in nodes)
    sizes = (
        size for value in values for size in (value.shape if torch.is_tensor(value) else [value])
    )
    symbols = {
        size.node.expr.name: size
        for size in sizes
        if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol
    }
    guessed = [name for name, size in symbols.items() if not size.node.has_hint()]
    return {name: hint(size) for name, size in symbols.items()}, guessed


def hint(size: Any) -> int:
    """A size as it is assumed to be, or else as it was in the traced call. It adds no guard."""
    if isinstance(size, int):
        return size
    assumed, formula = _assumed_sizes.get(None), size.node.expr
    if assumed and all(symbol.name in assumed for symbol in formula.free_symbols):
        return int(formula.subs({symbol: assumed[symbol.name] for symbol in formula.free_symbols}))
    guess = getattr(partitioners, "optimization_hint", None) or partitioners.size_hint
    return int(guess(size, fallback=4096))


def describe_value(node: Node) -> str:
    value = node.meta.get("val")
    return f"{value.dtype}{[*value.shape]}" if isinstance(value, torch.Tensor) else ""


def flop_formulas() -> Mapping[Any, Callable[..., Any]]:
    from torch.utils.flop_counter import flop_registry

    return flop_registry


def compiling_for_inductor() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != "torch._inductor.compile_fx":
        frame = frame.f_back
    return frame is not None


def compiled_training_graphs() -> list[Any]:
    """The autograd function of every training graph that this process has compiled."""
    functions = torch.autograd.Function.__subclasses__()
    return [
        function
        for function in functions
        if hasattr(function, "_aot_id") and "forward" in vars(function)
    ]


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


def allow_side_effects_in_checkpoints() -> None:
    """For the rest of the process. They happen in the forward pass, and are not replayed."""
    dynamo_config: Any = importlib.import_module("torch._dynamo.config")
    dynamo_config.skip_fwd_side_effects_in_bwd_under_checkpoint = True


def compilation() -> tuple[int, int]:
    """Dynamo's numbers for the code being compiled, and for this compilation of it."""
    found = torch._guards.CompileContext.current_compile_id()
    return (0, 0) if found is None else (found.frame_id or 0, found.frame_compile_id or 0)


def is_compiling() -> bool:
    """DDP's graph splitter calls each graph on fake tensors while it compiles the next."""
    return torch._guards.CompileContext.try_get() is not None


def partitioning_subgraph() -> bool:
    """Whether the graph at hand is the body of a higher-order operator."""
    frames = traceback.walk_stack(None)
    return any(frame.f_code.co_name in _SUBGRAPH_PARTITIONERS for frame, _ in frames)


def symbol_of(size: Any) -> str | None:
    is_symbol = isinstance(size, torch.SymInt) and size.node.expr.is_Symbol
    return str(size.node.expr.name) if is_symbol else None


def backward_inputs(function: Any) -> list[Node]:
    """The inputs of a compiled backward graph. The sizes that its forward saved come first."""
    return list(function._lazy_backward_info.bw_module.graph.find_nodes(op="placeholder"))


def keeps_graph() -> bool:
    """Whether the running backward pass has retain_graph=True."""
    return bool(torch._C._autograd._get_current_graph_task_keep_graph())


def saved_tensors_are_redirected() -> bool:
    """As they are inside an uncompiled torch.utils.checkpoint, or when they are offloaded."""
    return torch._C._autograd._top_saved_tensors_default_hooks(True) is not None


def profiler_is_running() -> bool:
    return bool(_autograd._profiler_enabled())


@contextmanager
def counting_on_every_thread() -> Iterator[None]:
    """Otherwise the CPU's allocator leaves the threads that are not profiled out of its total."""
    flag = ctypes.c_bool()
    with suppress(ValueError):  # a build with gflags keeps it under another name
        library = ctypes.CDLL(torch._C.__file__)
        flag = ctypes.c_bool.in_dll(library, "FLAGS_caffe2_report_cpu_memory_usage")
    before, flag.value = flag.value, True
    try:
        yield
    finally:
        flag.value = before


def marked_memory_events(
    profile: torch.autograd.profiler.profile, mark: str
) -> list[tuple[int, int] | None]:
    """In order of time: None at a mark, and a pair at each allocation or release on a CPU.

    The pair has the bytes gained, and the allocator's total, which is 0 for shared memory.
    """
    profiler: Any = profile
    events = [*profiler.kineto_results.experimental_event_tree()]
    for event in events:
        events += event.children
    found: list[tuple[int, int] | None] = []
    for event in sorted(events, key=operator.attrgetter("start_time_ns")):
        if event.name == mark:
            found.append(None)
        elif event.name == "[memory]" and (fields := event.extra_fields).device.type == "cpu":
            found.append((fields.alloc_size, fields.total_allocated))
    return found


def runtime_estimator() -> object:
    return config.activation_memory_budget_runtime_estimator


def compile_cache_folder() -> Path:
    from torch._inductor.runtime.cache_dir_utils import cache_dir

    return Path(cache_dir())


def uses_cuda_graphs() -> bool:
    """Whether Inductor is compiling with mode="reduce-overhead" or "max-autotune"."""
    return bool(_find("torch._inductor.config").triton.cudagraphs)


def version_of(tensor: torch.Tensor) -> int:
    """How often it has been changed in place."""
    return 0 if tensor.is_inference() else tensor._version


def collectives_so_far(group: Any) -> int:
    return int(group._get_sequence_number_for_group()) if group.name() in ("gloo", "nccl") else 0


def default_store() -> Any:
    """The key-value store through which the ranks of a job first met."""
    return torch.distributed.distributed_c10d._get_default_store()


def abandon_step(module: torch.nn.Module) -> bool:
    """Make DDP or FSDP2 forget a step that raised. Returns whether it can run another."""
    wrapper: Any = module
    if isinstance(module, torch.nn.parallel.DistributedDataParallel):
        wrapper.reducer._reset_state()
    elif hasattr(module, "_get_fsdp_state") and wrapper._get_fsdp_state()._is_root:
        if not hasattr(module, "reset_iter_state"):  # it came with PyTorch 2.13
            return False
        wrapper.reset_iter_state()
    return True


def reshard(module: Any) -> None:
    """An evaluation can leave an FSDP2 module with whole parameters, which the next step frees."""
    if hasattr(module, "_get_fsdp_state"):
        module.reshard()


def is_compiled(module: torch.nn.Module) -> bool:
    is_wrapper = isinstance(module, _find("torch._dynamo.eval_frame", "OptimizedModule"))
    by_hand = hasattr(module.forward, "_torchdynamo_orig_callable")
    return is_wrapper or by_hand or module._compiled_call_impl is not None


def graph_breaks() -> list[tuple[str, str, int]]:
    """The reason, file and line of each since the compiler was last reset."""
    breaks = _find("torch._dynamo.utils", "graph_break_reasons")
    placed = (found for found in breaks if found.user_stack)
    return [
        (str(found.reason), found.user_stack[-1].filename, found.user_stack[-1].lineno)
        for found in placed
    ]


def traced_origin(node: Node) -> tuple[list[str], str]:
    """The paths of the modules that a node was traced in, outermost first, and its stack trace.

    A node of the backward pass has those of the forward operator that it differentiates.
    """
    modules = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    return [str(path) for path, _ in modules.values()], node.meta.get("stack_trace") or ""


TO_COPY = torch.ops.aten._to_copy.default


def formula_of(size: Any) -> Any:
    """A symbolic size as a SymPy expression."""
    return size.node.expr


def plain_size(size: Any) -> Any:
    """An int, unless the size really varies."""
    is_fixed = isinstance(size, torch.SymInt) and formula_of(size).is_Integer
    return int(formula_of(size)) if is_fixed else size


def is_contiguous_as_traced(value: torch.Tensor) -> bool:
    """Judged at the traced sizes, which adds no guard."""
    shape, strides = ([*map(hint, sizes)] for sizes in (value.shape, value.stride()))
    plain = torch.empty_strided(shape, strides, device="meta")
    return plain.is_contiguous() and hint(value.storage_offset()) == 0


def fake_mode_of(graph: Graph) -> Any:
    inputs = graph.find_nodes(op="placeholder")
    return torch._guards.detect_fake_mode([node.meta.get("val") for node in inputs])


def classify_copy(graph: Graph, original: Graph, info: NodeInfo) -> NodeInfo:
    """What PyTorch's partitioner would know of a rewritten copy of `original`."""
    results: Any = original.output_node().args[0]
    is_forward = [node is not None and not info.is_required_bw(node) for node in results]
    forward_count = len(results) - is_forward[::-1].index(True)
    static = [
        place for place, node in enumerate(info.inputs) if node in info.static_lifetime_input_nodes
    ]
    found = partitioners.classify_nodes(SimpleNamespace(graph=graph), static, forward_count)
    far = int(1e9)
    for node in reversed(graph.nodes):
        after = (vars(user)["dist_from_bw"] + 1 for user in node.users)
        is_backward = node.op != "output" and not found.is_required_fw(node)
        vars(node)["dist_from_bw"] = 0 if is_backward else min([far, *after])
    return found


class CompiledBody(NamedTuple):
    function: Callable[..., Sequence[torch.Tensor]]
    serves: Callable[[int], bool]  # whether it is right for so many rows


def compile_body(
    module: GraphModule, pieces: list[torch.Tensor], row_dims: Sequence[int | None]
) -> CompiledBody:
    """Compile with Inductor, for any number of rows. Dynamo would renumber the step's frames."""
    from torch._dynamo.source import ConstantSource
    from torch._inductor.compile_fx import compile_fx
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

    sizes, source, traced = ShapeEnv(), ConstantSource("rows"), len(pieces[0])
    symbol = sizes.create_symbol(traced, source, DimDynamic.DYNAMIC)
    rows: Any = sizes.create_symintnode(symbol, hint=traced, source=source)

    def fake(piece: torch.Tensor, dim: int | None) -> torch.Tensor:
        if dim is None:
            return torch.empty_strided(
                piece.shape, piece.stride(), dtype=piece.dtype, device=piece.device
            )
        shape = [*piece.shape[:dim], rows, *piece.shape[dim + 1 :]]
        return torch.empty(shape, dtype=piece.dtype, device=piece.device)

    with FakeTensorMode(shape_env=sizes) as mode:
        fakes = [*map(fake, pieces, row_dims)]
    with (
        torch._guards.tracing(torch._guards.TracingContext(mode)),
        settings(enable_autograd_cache=False),
    ):
        function: Any = compile_fx(copy.deepcopy(module), fakes)
    guards = sizes.produce_guards_expression([rows]) or "True"
    return CompiledBody(
        function, functools.cache(lambda count: sizes.evaluate_guards_expression(guards, [count]))
    )


def is_plain_example(example: Any) -> bool:
    """Whether a value of Dynamo's graph stands for a size or for a tensor of no subclass."""
    return isinstance(example, _find("torch._subclasses.fake_tensor", "FakeTensor") | torch.SymInt)


def is_view(tensor: torch.Tensor) -> bool:
    return tensor._is_view()


def without_storage(
    kind: Any, shape: Sequence[int], dtype: torch.dtype, device: torch.device
) -> Any:
    return torch.Tensor._make_wrapper_subclass(kind, shape, dtype=dtype, device=device)


without_subclass_functions: Any = torch._C.DisableTorchFunctionSubclass
map_only = _find("torch.utils._pytree", "tree_map_only")


_compilers: dict[int, Callable[..., Any]] = {}  # by the id of the solver that stands for each
_compiling_hooks = ExitStack()


@contextmanager
def compiling_through(compile_graph: Callable[..., Any]) -> Iterator[None]:
    """Dynamo calls `compile_graph(backend, module)` wherever the present solver is configured."""
    key = id(config.activation_memory_budget_solver)
    if not _compilers:
        _install_compiling_hooks()
    _compilers[key] = compile_graph
    try:
        yield
    finally:
        del _compilers[key]
        if not _compilers:
            _compiling_hooks.close()


def _install_compiling_hooks() -> None:
    constant = _find("torch._dynamo.variables", "ConstantVariable")
    logger_variable = _find("torch._dynamo.variables.misc", "LoggingLoggerVariable")
    call_backend, call_logger = _OutputGraph._call_user_compiler, logger_variable.call_method

    def compile_graph(output: Any, module: GraphModule, inputs: list[Any]) -> Any:
        backend = functools.partial(call_backend, output, example_inputs=inputs)
        compiler = _compilers.get(id(config.activation_memory_budget_solver))
        return compiler(backend, module) if compiler else backend(module)

    def log(logger: Any, translator: Any, name: str, args: Any, kwargs: Any) -> Any:
        """transformers' `warning_once` breaks the graph, in GPT-2 between the head and the loss.

        A message that is logged only once may as well be logged when the code is traced.
        """
        is_ours = id(config.activation_memory_budget_solver) in _compilers
        is_fixed = not kwargs and all(value.is_python_constant() for value in args)
        if not (is_ours and is_fixed and name == "warning_once"):
            return call_logger(logger, translator, name, args, kwargs)
        logger.value.warning_once(*(value.as_python_constant() for value in args))
        return constant.create(None)

    _compiling_hooks.enter_context(replaced(_OutputGraph, "_call_user_compiler", compile_graph))
    _compiling_hooks.enter_context(replaced(logger_variable, "call_method", log))
