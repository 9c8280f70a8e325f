"""Optima by methods that share no code with the solvers."""

from fractions import Fraction
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared data is absent")


def _exact(number):
    return number if isinstance(number, int) else Fraction(float(number))


def _plain(numbers):
    return numbers.tolist() if hasattr(numbers, "tolist") else list(numbers)


def size_limit(memory, budget):
    if all(size == int(size) for size in _plain(memory)):
        return _exact(budget)
    return _exact(budget) * (1 + Fraction(1, 10**12))


def fits(memory, saved, budget):
    memory = _plain(memory)
    return sum(_exact(memory[item]) for item in saved) <= size_limit(memory, budget)


def best_value(memory, runtime, budget):
    """The best value at every reachable total size, in exact arithmetic."""
    limit, best = size_limit(memory, budget), {0: 0}
    for size, cost in zip(map(_exact, _plain(memory)), map(_exact, _plain(runtime)), strict=True):
        for used, value in list(best.items()):
            if used + size <= limit and best.get(used + size, -1) < value + cost:
                best[used + size] = value + cost
    return max(best.values())
