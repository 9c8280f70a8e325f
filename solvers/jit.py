"""What compiled kernels share: the decorator, and two operations that Numba lacks.

Numba's cache watches only the file that defines a kernel, so a kernel calls no kernel in another
file. The two operations are safe anywhere, since their meaning never changes.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says once why a call is slow. Numba sends no event when it loads from its cache."""

    def __init__(self) -> None:
        self.is_cached: dict[Any, bool] = {}
        self.said = False

    def on_start(self, started: Any) -> None:
        cached = self.is_cached.get(started.data["dispatcher"])
        if cached is None or self.said or sys.stderr is None:
            return
        self.said = True
        later = (
            "they are kept on disk for later runs"
            if cached
            else "set NUMBA_CACHE_DIR to a writable folder to keep them for later runs"
        )
        with contextlib.suppress(OSError, ValueError):  # a closed stream must not fail a solve
            print(f"knapbench: compiling kernels, a few seconds; {later}", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        """Numba requires it."""


_NOTICE = _CompileNotice()
event.register("numba:compile", _NOTICE)


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache on disk where anywhere is writable.

    Kernels are serial: Numba's thread pool resets PyTorch's thread count and dies after a fork.
    """
    try:
        compiled, cached = numba.njit(cache=True, nogil=True)(function), True
    except RuntimeError:
        compiled, cached = numba.njit(nogil=True)(function), False
    _NOTICE.is_cached[compiled] = cached
    return cast(Function, compiled)


def _product_less(typing_context: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c, d = (builder.sext(each, ir.IntType(128)) for each in arguments)
        return builder.icmp_signed("<", builder.mul(a, b), builder.mul(c, d))

    return numba.boolean(*[numba.int64] * 4), generate


def _pick(typing_context: Any, condition: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        picked = builder.select(*arguments)
        picked.set_metadata("unpredictable", builder.module.add_metadata([]))
        return picked

    return a(numba.boolean, a, a), generate


# a × b < c × d for signed 64-bit integers, in 128 bits. Only kernels can call it.
product_less: Callable[[int, int, int, int], bool] = intrinsic(_product_less)
# `a if condition else b`, which LLVM may not turn into a branch. Only kernels can call it.
pick: Callable[[bool, Any, Any], Any] = intrinsic(_pick)
