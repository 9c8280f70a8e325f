"""The default solver: a core of items around the greedy break, over undominated states."""

from __future__ import annotations

import time

import numpy as np

from ..knapsack import Knapsack, Packing, by_density, relaxation_bound
from ..limits import Limits
from ..problem import Problem
from ..reduction import solve_finely
from ..solution import Choice

_FLOAT_MARGIN = 1e-14


def solve(problem: Problem, limits: Limits) -> Choice:
    return solve_finely(problem, lambda knapsack: pack(knapsack, limits))


def pack(knapsack: Knapsack, limits: Limits) -> Packing:
    order = by_density(knapsack)
    w, v, capacity = knapsack.weights[order], knapsack.values[order], knapsack.capacity
    split = int(np.searchsorted(np.cumsum(w), capacity, side="right"))
    weights, values = np.array([w[:split].sum()]), np.array([v[:split].sum()])
    best, best_at, history = int(values[0]), (0, 0), []
    left, right, stored, bound = split - 1, split, 0, None
    while len(weights) and (left >= 0 or right < len(w)):
        if time.monotonic() > limits.deadline or (
            stored > 10**6 and stored * 100 > limits.allowed_bytes()
        ):
            bound = relaxation_bound(knapsack, order)
            break
        if right < len(w) and (left < 0 or len(history) % 2 == 0):
            item, sign, right = right, 1, right + 1
        else:
            item, sign, left = left, -1, left - 1
        count = len(weights)
        weights = np.concatenate([weights, weights + sign * w[item]])
        values = np.concatenate([values, values + sign * v[item]])
        kept = np.lexsort((-values, weights))
        kept = kept[np.diff(np.maximum.accumulate(values[kept]), prepend=-1) > 0]
        weights, values = weights[kept], values[kept]
        top = int(np.searchsorted(weights, capacity, side="right")) - 1
        room = capacity - weights
        gain = v[right] / w[right] if right < len(w) else 0.0
        loss = v[left] / w[left] if left >= 0 else 1e30
        hope = room * np.where(room >= 0, gain * (1 + _FLOAT_MARGIN), loss * (1 - _FLOAT_MARGIN))
        improved = top >= 0 and values[top] > best
        best = int(values[top]) if improved else best
        alive = hope >= best + 1 - values
        if improved:
            alive[top] = True
            best_at = (len(history) + 1, int(alive[:top].sum()))
        weights, values = weights[alive], values[alive]
        history.append((item, count, kept[alive]))
        stored += len(weights)
    taken = np.arange(len(w)) < split
    state = best_at[1]
    for item, count, origins in reversed(history[: best_at[0]]):
        flipped, state = divmod(int(origins[state]), count)
        taken[item] ^= bool(flipped)
    return Packing(order[taken], best if bound is None else bound)
