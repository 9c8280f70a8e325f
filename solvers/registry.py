"""Every solver by name. Nothing heavy is imported until a solver is loaded."""

from __future__ import annotations

import difflib
import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from . import extras
from .outside import call_as_pytorch_would, load_function
from .solution import Choice

ENTRY_POINT_GROUP = "knapbench.solvers"
_PYTORCH = "torch._functorch._activation_checkpointing.knapsack"


@dataclass(frozen=True)
class Solver:
    """`address` is `.module:function` for `function(problem, limits, *, options) -> Choice` in this
    package, and any other `module:function` or `file.py:function` has PyTorch's signature."""

    name: str
    address: str
    summary: str
    needs: str | None = None  # an optional dependency
    ours: bool = True  # False: its plans are checked, and may be over budget
    uses_table: bool = False  # its cost grows with the capacity

    @property
    def has_pytorch_signature(self) -> bool:
        return not self.address.startswith(".") or self.address.rpartition(":")[0].endswith(".py")

    def check_installed(self) -> None:
        if self.needs is not None:
            extras.require(self.needs, f"the solver {self.name}")

    def function(self) -> Callable[..., Any]:
        self.check_installed()
        if self.has_pytorch_signature:
            return load_function(self.address)
        module, _, name = self.address.partition(":")
        found: Callable[..., Any] = getattr(importlib.import_module(module, __package__), name)
        return found

    def load(self, options: dict[str, Any]) -> Callable[..., Choice]:
        """A function of `(problem, limits)`."""
        function = self.function()
        if options:
            self._check_options(function, options)
        if self.has_pytorch_signature:
            return partial(call_as_pytorch_would, function, **options)
        return partial(function, **options)

    def _check_options(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        parameters = list(inspect.signature(function).parameters.values())
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            return
        known = [each.name for each in parameters[3 if self.has_pytorch_signature else 2 :]]
        for option in options:
            if option not in known:
                offered = f"its options are {', '.join(known)}" if known else "it has none"
                raise ValueError(f"{self.name} has no option {option!r}: {offered}")


def _pytorch(name: str, function: str, uses_table: bool = False) -> Solver:
    return Solver(
        name, f"{_PYTORCH}:{function}", f"PyTorch's {function}", "torch", False, uses_table
    )


def _peer(name: str, function: str, summary: str, needs: str | None) -> Solver:
    return Solver(name, f".peers:{function}", summary, needs, ours=False)


BUILT_IN = {
    solver.name: solver
    for solver in (
        Solver("exact", ".exact:solve", "the default: optimal, with no table of size W"),
        Solver("approx", ".approx:solve", "at least 1 - epsilon of the optimum, guaranteed"),
        Solver("dp", ".dp:solve", "the whole table, as in the paper", uses_table=True),
        Solver("hirschberg", ".hirschberg:solve", "the paper's solver, plainly", uses_table=True),
        Solver("hirschberg-fast", ".fast:solve", "the paper's solver, tuned", uses_table=True),
        Solver("hirschberg-gpu", ".gpu:solve", "the same on a GPU", "torch", uses_table=True),
        Solver("ilp", ".ilp:solve", "SciPy's milp with a zero gap, checked in integers"),
        Solver("greedy", ".greedy:solve", "by value per byte"),
        _pytorch("torch-dp", "dp_knapsack", uses_table=True),
        _pytorch("torch-hirschberg", "dp_knapsack_sliding_hirschberg", uses_table=True),
        _pytorch("torch-ilp", "ilp_knapsack"),
        _pytorch("torch-greedy", "greedy_knapsack"),
        _peer("ortools", "branch_and_bound", "OR-Tools' branch and bound", "ortools"),
        _peer("cp-sat", "cp_sat", "OR-Tools' CP-SAT", "ortools"),
        _peer("highs", "highs", "HiGHS through SciPy, with a zero gap and no checks", None),
    )
}


@cache
def _registered_by_packages() -> dict[str, Solver]:
    from importlib.metadata import entry_points

    return {
        point.name: Solver(point.name, f"{point.module}:{point.attr}", point.value, ours=False)
        for point in entry_points(group=ENTRY_POINT_GROUP)
        if point.name not in BUILT_IN
    }


def all_solvers() -> dict[str, Solver]:
    return BUILT_IN | _registered_by_packages()


def find_solver(name: str) -> Solver:
    if not isinstance(name, str):
        raise ValueError(f"a solver is given by name, not as {type(name).__name__}")
    if name in BUILT_IN:
        return BUILT_IN[name]
    known = all_solvers()
    if name in known:
        return known[name]
    where, _, function = name.rpartition(":")
    if where.endswith(".py"):
        if not Path(where).is_file():
            raise ValueError(f"solver {name!r}: there is no file {where}")
        return Solver(name, f"{Path(where).resolve()}:{function}", "a user's solver", ours=False)
    if function.isidentifier() and all(part.isidentifier() for part in where.split(".")):
        return Solver(name, name, "a user's solver", ours=False)
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"did you mean {close[0]}? C" if close else "c"
    raise ValueError(
        f"unknown solver {name!r}: {hint}hoose from {', '.join(known)}, or file.py:function"
    )
