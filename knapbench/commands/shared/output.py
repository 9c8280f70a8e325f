"""Results go to standard output, messages to standard error; users' text stays text."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence

from knapbench.harness.run.messages import printable, say

__all__ = ["print_table", "printable", "say"]

_UNWRAPPED_WIDTH = 10_000


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        table.add_column(Text(printable(title)), overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(str(cell))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED_WIDTH)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))
