"""The knapsack behind torch.compile's activation checkpointing: solvers and a benchmark."""

from knapbench.solvers import Problem, Solution, solve

__all__ = ["Problem", "Solution", "solve"]
