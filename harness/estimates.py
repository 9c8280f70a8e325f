"""Rough predictions of a cell's time. They order cells and feed the progress bar, never a row."""

from __future__ import annotations

from knapbench.solvers.problem import PYTORCH_STEPS, is_integral

from .cells import Cell

# Seconds for each of the n × W cells, on the machine of the reference run.
_SECONDS_PER_TABLE_CELL = {
    "dp": 2e-9,
    "torch-dp": 3e-9,
    "hirschberg": 3e-9,
    "torch-hirschberg": 1.5e-9,
    "hirschberg-fast": 1e-10,
    "hirschberg-gpu": 2e-12,
}
_BYTES_PER_TABLE_CELL = {"dp": 8, "torch-dp": 4}
_SECONDS_PER_ITEM = {"ilp": 1e-3, "torch-ilp": 1e-3, "highs": 1e-3, "cp-sat": 1e-3}
_START_UP_S = {"torch": 2.0, None: 1.0}


def call_seconds(cell: Cell, free_bytes: int) -> float:
    problem, name = cell.instance.problem, cell.entrant.solver.name
    if name not in _SECONDS_PER_TABLE_CELL:
        return len(problem) * _SECONDS_PER_ITEM.get(name, 1e-6) + 1e-4
    steps = problem.as_pytorch[2] * PYTORCH_STEPS if _is_scaled(cell) else problem.budget
    table_cells = len(problem) * steps
    limit_bytes = cell.settings.memory_limit_bytes or free_bytes
    if table_cells * _BYTES_PER_TABLE_CELL.get(name, 0) > limit_bytes:
        return 0.0
    return min(cell.settings.timeout_s, table_cells * _SECONDS_PER_TABLE_CELL[name] + 1e-3)


def _is_scaled(cell: Cell) -> bool:
    problem = cell.instance.problem
    return problem.full_budget is not None or not is_integral(problem.memory)


def cell_seconds(cell: Cell, free_bytes: int) -> float:
    settings, call_s = cell.settings, call_seconds(cell, free_bytes)
    if not cell.timed:
        return call_s + 0.01
    start_up_s = _START_UP_S.get(cell.entrant.solver.needs, 1.0)
    if call_s == 0:
        return start_up_s
    calls = max(1, min(settings.most_repeats, settings.timing_allowance_s(call_s) / call_s))
    processes = min(settings.processes, int(calls))
    untimed = settings.memray + (0 if settings.counts_first_call(call_s) else processes)
    return (processes + settings.memray) * start_up_s + (calls + untimed) * call_s
