"""Judging plans with nothing timed, so that one worker a solver can take many instances."""

from __future__ import annotations

import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from knapbench.solvers.extras import UnavailableError

from .cells import Cell
from .child import ChildError
from .judging import Prover, starting_row, with_failure, with_plan
from .launch import ReusedTrial
from .progress import ProgressBar
from .rows import Row
from .serve import describe
from .sweeps import MODELS_FAMILY

_SAVE_EVERY_S = 2.0


def judge_all(cells: Sequence[Cell], prover: Prover, progress: ProgressBar) -> Iterator[list[Row]]:
    """Rows in batches, since rewriting the file after each would cost more than solving."""

    def worker_of(cell: Cell) -> tuple[str, str]:
        return cell.entrant.label, cell.settings.describe(timed=False)

    for _, group in itertools.groupby(sorted(cells, key=worker_of), worker_of):
        own, batch, saved_at = list(group), [], time.monotonic()
        with closing(ReusedTrial(own[0].entrant, own[0].settings)) as trial:
            for cell in own:
                progress.begin(cell)
                batch.append(_judge(cell, trial, prover))
                progress.finish(cell, batch[-1])
                if time.monotonic() - saved_at > _SAVE_EVERY_S:
                    yield batch
                    batch, saved_at = [], time.monotonic()
        yield batch


def _judge(cell: Cell, trial: ReusedTrial, prover: Prover) -> Row:
    row = starting_row(cell, prover.reference(cell.instance))
    try:
        cell.entrant.solver.check_installed()
        return with_plan(row, cell.instance.problem, trial.solve(cell.instance.problem))
    except UnavailableError as error:
        return with_failure(row, describe(error))
    except ChildError as error:
        return with_failure(row, error.failure)


@dataclass(frozen=True)
class GapSummary:
    """Gaps are over the valid plans whose optimum is known: `seeds` of the `tried`."""

    solver: str
    family: str
    n: int | None  # None for real models, which are taken together
    tried: int
    seeds: int
    median: float | None
    p95: float | None
    worst: float | None
    below_optimum: int
    over_budget: int
    worst_overshoot: float | None


def is_real_model(row: Row) -> bool:
    return row.family == MODELS_FAMILY or row.full_budget is not None


def summarise_gaps(rows: Iterable[Row]) -> list[GapSummary]:
    groups: dict[tuple[str, int, str], list[Row]] = defaultdict(list)
    for row in rows:
        if row.status != "skipped":
            groups[row.family, 0 if is_real_model(row) else row.n, row.label].append(row)
    return [_summary(n or None, group) for (_, n, _), group in sorted(groups.items())]


def _summary(n: int | None, rows: list[Row]) -> GapSummary:
    gaps = [row.gap for row in rows if row.status == "ok" and row.gap is not None]
    median, p95, worst = np.percentile(gaps, [50, 95, 100]).tolist() if gaps else (None,) * 3
    over = [row for row in rows if row.status == "infeasible" and row.memory_used is not None]
    return GapSummary(
        solver=rows[0].label,
        family=rows[0].family,
        n=n,
        tried=len(rows),
        seeds=len(gaps),
        median=median,
        p95=p95,
        worst=worst,
        below_optimum=sum(gap > 0 for gap in gaps),
        over_budget=len(over),
        worst_overshoot=max((row.overshoot or 0.0 for row in over), default=None),
    )
