"""The PyTorch releases whose partitioner the planner knows."""

from __future__ import annotations

import torch

from knapbench.solvers.extras import UnavailableError

SUPPORTED = ("2.11", "2.12", "2.13", "2.14")


def check_torch_version() -> None:
    if ".".join(str(torch.__version__).split(".")[:2]) not in SUPPORTED:
        raise UnavailableError(
            f"knapbench.planner supports PyTorch {', '.join(SUPPORTED[:-1])} and {SUPPORTED[-1]},"
            f" but {torch.__version__} is installed"
        )
