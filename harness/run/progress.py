"""The current cell and the time left, on standard error."""

from __future__ import annotations

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from knapbench.harness.results.rows import RunRow
from knapbench.harness.spec.cells import Cell
from knapbench.instances.quantities import format_seconds

from .messages import printable

_PRIOR_SHARE = 0.2


class ProgressBar:
    """A bar on a terminal; elsewhere, a line for each group of timed cells."""

    def __init__(self, predicted_s: dict[Cell, float]) -> None:
        self._left = dict(predicted_s)
        self._count, self._total_s = len(predicted_s), sum(predicted_s.values())
        self._left_s, self._is_timing = self._total_s, False
        self._paced_from = time.monotonic(), self._left_s
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._bar = Progress(
            BarColumn(bar_width=20),
            TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True)),
            console=self._console,
            auto_refresh=False,  # a redraw during a timing would disturb it
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=self._total_s)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._console.print(printable(message), soft_wrap=True)

    def begin(self, *cells: Cell) -> None:
        """The cells share an instance."""
        if cells[0].timed and not self._is_timing:  # untimed cells say nothing of their pace
            self._is_timing, self._paced_from = True, (time.monotonic(), self._left_s)
        began, left_then_s = self._paced_from
        # Quick cells come first, so the prediction counts for as much as a fifth of the run does.
        prior_s = max(_PRIOR_SHARE * self._total_s, 1)
        pace = (time.monotonic() - began + prior_s) / (left_then_s - self._left_s + prior_s)
        place = f"{self._count - len(self._left) + 1}/{self._count}"
        title = f"{', '.join(cell.entrant.label for cell in cells)} on {cells[0].instance.name}"
        text = f"{place}, about {format_seconds(max(1, self._left_s * pace))} left: {title}"
        if self._console.is_terminal:
            done_s = self._total_s - self._left_s
            self._bar.update(
                self._task, description=printable(text), completed=done_s, refresh=True
            )
        elif cells[0].timed:
            self.say(text)

    def finish(self, cell: Cell, row: RunRow) -> None:
        self._left_s -= self._left.pop(cell, 0.0)
        if cell.timed and row.status != "ok":
            self.say(f"  {row.status}: {cell.title}: {row.reason}")
