"""The knapsack behind torch.compile's activation checkpointing: solvers and a benchmark."""

from knapbench.solvers import Problem, Solution, solve
from knapbench.solvers.frontier import Frontier, frontier

__all__ = ["Frontier", "Problem", "Solution", "frontier", "solve"]
