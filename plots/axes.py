"""Small things that several figures do alike."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, NullLocator

from .style import new_figure


def panel_grid(count: int) -> tuple[Figure, list[Any]]:
    columns = count if count <= 3 else 2 if count == 4 else 3
    figure, panels = new_figure(math.ceil(count / columns), columns)
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def label_ticks(axis: Any, text: Callable[[float], str], at: Iterable[float] = ()) -> None:
    """For a log axis: ticks at the data's own points if they are few, or else round ones."""
    points = sorted({point for point in at if point > 0})
    if 0 < len(points) <= 5:
        axis.set_ticks(_spaced(points))
    else:
        low, high = sorted(axis.get_view_interval())
        steps = (1, 1.5, 2, 3, 5, 7) if high < 4 * low else (1, 2, 5) if high < 100 * low else (1,)
        axis.set_major_locator(LogLocator(subs=steps, numticks=9))
    axis.set_major_formatter(FuncFormatter(lambda value, _: text(value)))
    axis.set_minor_formatter(NullFormatter())
    axis.set_minor_locator(NullLocator())


def _spaced(points: list[float]) -> list[float]:
    """From the top, leaving out those whose labels would touch."""
    least_ratio, kept = (points[-1] / points[0]) ** 0.15, [points[-1]]
    for point in reversed(points[:-1]):
        if kept[-1] >= least_ratio * point:
            kept.append(point)
    return kept


def reference_line(axes: Any, level: float, label: str) -> None:
    axes.axhline(level, color="#555555", linewidth=1, linestyle=(0, (6, 2, 1, 2)), label=label)


def legend_below(figure: Figure) -> None:
    """One legend for all the panels, with each label once."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        longest = max(map(len, entries))
        columns = max(1, int(figure.get_figwidth() * 14 / (longest + 8)))
        figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(entries) / columns))
        figure.legend(
            list(entries.values()),
            list(entries),
            loc="outside lower center",
            ncols=columns,
            fontsize=9,
            frameon=False,
        )


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"
