from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from .running import make_report, print_verdicts


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A result folder.")],
) -> None:
    """Redraw the figures, the verdicts and the report from a folder's CSV files.

    Example: knapbench report runs/default
    """
    make_report(folder)
    print_verdicts(folder)
