from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from .shared import running


def command(
    profile: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="smoke, default, grid, solvers, tuned, ablation, reference, paper, or a TOML file.",
        ),
    ] = "default",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default runs/PROFILE.")
    ] = None,
    solver: Annotated[
        running.Texts,
        typer.Option(metavar="A,B", help="More solvers, run on every instance of the profile."),
    ] = None,
    instances: running.Files = None,
    threads: running.Threads = None,
    scheduler: running.Scheduler = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Print the predicted time, and stop.")
    ] = False,
) -> None:
    """Run the paper's experiments, draw the figures and judge its claims.

    Example: knapbench reproduce --profile smoke
    """
    from knapbench.harness.run.runner import describe_work, predict
    from knapbench.harness.spec.profile import load_profile

    loaded = load_profile(profile, instances or ()).with_solvers(running.names(solver, "--solver"))
    loaded = loaded.with_threads(threads)
    if estimate:
        cells = loaded.cells()
        print(describe_work(predict(cells), len(cells)))
        return
    folder = out or Path("runs") / Path(profile).stem
    running.run_and_report(loaded, folder, scheduler)
    running.print_verdicts(folder)
