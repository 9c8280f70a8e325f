"""Problems, plans and every solver, behind one registry."""

from .api import dp_knapsack, dp_knapsack_sliding_hirschberg, greedy_knapsack, ilp_knapsack, solve
from .problem import Problem
from .registry import Solver, all_solvers, find_solver
from .solution import Solution

__all__ = [
    "Problem",
    "Solution",
    "Solver",
    "all_solvers",
    "dp_knapsack",
    "dp_knapsack_sliding_hirschberg",
    "find_solver",
    "greedy_knapsack",
    "ilp_knapsack",
    "solve",
]
