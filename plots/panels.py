"""Which rows may share a panel or a line, so that no figure joins what cannot be compared."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from knapbench.harness.analysis.caveats import capacity_text
from knapbench.harness.analysis.claims import PAPER_CAPACITIES
from knapbench.harness.analysis.joining import folder_of
from knapbench.harness.analysis.paired_rows import grouped, had_no_warm_up, is_generated
from knapbench.harness.results.rows import RunRow
from knapbench.instances.families import DEFAULT_TOTAL_RATIO

from .axes import percent

Panels = dict[str, list[RunRow]]
_MOST_SMALL_CAPACITIES = 2


def panels_of(
    rows: Sequence[RunRow], title: Callable[[RunRow], str], shows_time: bool = False
) -> Panels:
    """By title, in the rows' order. Each folder has its own, and for times each machine too."""
    by_folder = grouped(rows, folder_of)
    mixed = {name for name, own in by_folder.items() if len({row.machine for row in own}) > 1}

    def origin(row: RunRow) -> str:
        is_named = shows_time and folder_of(row) in mixed
        return ", ".join(filter(None, (folder_of(row), is_named * f"machine {row.machine[:7]}")))

    origins = grouped(rows, origin)  # one order for all titles, so that a machine keeps its column
    return {
        f"{name}\n{where}".strip(): own
        for name, alike in grouped(rows, title).items()
        for where in origins
        if (own := [row for row in alike if origin(row) == where])
    }


def setting(row: RunRow, n: bool = False, capacity: bool = False, share: bool = True) -> str:
    """A panel's title: the family, and the sizes that are the same throughout it."""
    parts = [row.family, n * f"n = {row.n:,}", capacity * f"W = {capacity_text(row.capacity)}"]
    if share and row.share not in (None, 1 / DEFAULT_TOTAL_RATIO):
        parts.append(f"share {percent(row.share or 0)}")
    return ", ".join(filter(None, parts))


def way_of_measuring(row: RunRow, shows_time: bool) -> tuple[object, ...]:
    """A line joins only rows that agree in this. A warm-up changes a time, and not a peak."""
    call = (had_no_warm_up(row), row.memray_overhead is None) if shows_time else ()
    return row.machine, row.threads, row.code_hash, *call


def paper_rows(rows: Iterable[RunRow]) -> list[RunRow]:
    """Those made for the paper's claims, in its range of W, or else at the largest W that were run.

    A W counts only if some solver has two values of n there, so that there is a line to draw.
    """
    meant = (
        row
        for row in rows
        if row.purpose == "paper" and row.status != "skipped" and is_generated(row)
        if not row.options
    )
    chosen = (row for own in grouped(meant, folder_of).values() for row in _at_best_widths(own))
    return sorted(chosen, key=lambda row: (row.capacity, row.n))


def _at_best_widths(rows: Sequence[RunRow]) -> list[RunRow]:
    lines = grouped(rows, lambda row: (row.solver, row.family, row.capacity)).values()
    widths = sorted({own[0].capacity for own in lines if len({row.n for row in own}) > 1})
    if any(map(is_papers_capacity, widths)):
        return [row for row in rows if is_papers_capacity(row.capacity)]
    return [row for row in rows if row.capacity in widths[-_MOST_SMALL_CAPACITIES:]]


def paper_grid(runs: Iterable[RunRow]) -> list[RunRow]:
    """Of those, the family with the most rows: the paper has one."""
    by_family = grouped(paper_rows(runs), lambda row: (row.family, row.share))
    return max(by_family.values(), key=len, default=[])


def is_papers_capacity(capacity: float) -> bool:
    return PAPER_CAPACITIES[0] <= capacity <= PAPER_CAPACITIES[1]


def off_range_note(rows: Sequence[RunRow]) -> str:
    """For a title, so that a small run's figure cannot pass for the real one."""
    inside = {is_papers_capacity(row.capacity) for row in rows}
    return "" if all(inside) else f",{' partly' * any(inside)} outside the paper's W"
