"""What the planner tells its caller."""

from __future__ import annotations

from dataclasses import dataclass

from knapbench.instances.quantities import format_bytes
from knapbench.solvers.problem import Number


class PlannerWarning(UserWarning):
    """A promise of the planner holds only in part; the message says what does."""


@dataclass(frozen=True)
class Plan:
    """The choice for one graph. Weights and inputs are in none of the byte counts."""

    backend: str
    full_budget_bytes: int  # what a budget of 1.0 stands for
    budget_bytes: int | None  # the limit on saved bytes; None under a peak budget
    saved_bytes: int
    recomputed_flops: Number  # in the units of the user's cost function, if there is one
    forward_flops: Number
    predicted_peak_bytes: int
    saved: tuple[str, ...]  # the names of the nodes
    planning_s: float


class Plans(list[Plan]):
    """A list that prints as a table."""

    def __repr__(self) -> str:
        header = ("graph", "backend", "budget", "saved", "recomputed FLOPs", "predicted peak")
        rows = [header, *(_cells(number, plan) for number, plan in enumerate(self))]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


def _cells(number: int, plan: Plan) -> tuple[str, ...]:
    return (
        str(number),
        plan.backend,
        "peak" if plan.budget_bytes is None else format_bytes(plan.budget_bytes),
        format_bytes(plan.saved_bytes),
        f"{plan.recomputed_flops:.3g} ({plan.recomputed_flops / (plan.forward_flops or 1):.0%})",
        format_bytes(plan.predicted_peak_bytes),
    )
