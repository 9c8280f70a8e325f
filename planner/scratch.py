"""The memory that a kernel holds only while it runs, which no graph shows."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Node

from . import torch_private as private


def tensor_bytes(value: Any) -> int:
    if not isinstance(value, torch.Tensor):
        return 0
    return private.hint(value.numel()) * value.dtype.itemsize


def scratch_bytes(node: Node, fused: bool) -> int:
    """A kernel's workspace, and its results where it has several: some may never be read."""
    value = node.meta.get("val")
    return sum(map(tensor_bytes, value)) if isinstance(value, tuple | list) else 0
