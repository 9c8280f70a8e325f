"""The figures that the docs take from the committed rows of the planner and the recipes."""

from statistics import fmean

import pytest
from driving import ROOT, prose

from knapbench.harness.analysis.tradeoff_summary import against_solvers
from knapbench.harness.results.tables import TRADEOFF
from knapbench.harness.results.tradeoff_rows import EXPERT, NESTED, PER_LAYER, SELECTIVE, UNPLANNED

MODELS = (
    *("gpt2-small-cpu", "bert-base-cpu", "vit-b16-cpu"),
    *("llama-100m", "resnet50-cpu", "moe-small"),
)
BACKENDS = ("aot_eager", "inductor")
RECIPES = (SELECTIVE, PER_LAYER, NESTED, EXPERT)
WITHOUT_A_LANGUAGE_HEAD = ("vit-b16-cpu", "resnet50-cpu")


class Case:
    """One model on one backend: each recipe's row, and the planner's at that recipe's peak."""

    def __init__(self, rows, model, backend):
        own = [row for row in rows if (row.model, row.backend) == (model, backend)]
        assert len({(row.setup, row.code_hash) for row in own}) == 1
        self.model, self.backend = model, backend
        self.theirs = {row.solver: row for row in own if not row.peak_of}
        self.ours = {row.peak_of: row for row in own if row.peak_of}
        self.recipes = RECIPES[:-1] if model in WITHOUT_A_LANGUAGE_HEAD else RECIPES

    def extra_flops(self, row):
        return row.step_flops / self.theirs[UNPLANNED].step_flops - 1

    def share_recomputed(self, recipe):
        return self.extra_flops(self.ours[recipe]) / self.extra_flops(self.theirs[recipe])

    def time_ratio(self, recipe):
        return self.ours[recipe].step_median_s / self.theirs[recipe].step_median_s


@pytest.fixture(scope="module")
def rows():
    return TRADEOFF.read(ROOT / "results")


@pytest.fixture(scope="module")
def cases(rows):
    return [Case(rows, model, backend) for backend in BACKENDS for model in MODELS]


def mean_share(cases, recipe, backend):
    own = [case for case in cases if case.backend == backend and recipe in case.recipes]
    return fmean(case.share_recomputed(recipe) for case in own)


def table_line(*cells):
    return f"| {' | '.join(cells)} |"


def peaks_line(case):
    rows = [side[recipe] for recipe in case.recipes for side in (case.theirs, case.ours)]
    cells = [f"{row.peak_bytes / 1e6:,.0f}, {case.extra_flops(row):+.1%}" for row in rows]
    unplanned = f"{case.theirs[UNPLANNED].peak_bytes / 1e6:,.0f}"
    blanks = ["–"] * 2 * (len(RECIPES) - len(case.recipes))
    return table_line(f"`{case.model}`", unplanned, *cells, *blanks)


def times_line(case):
    ratios = [f"{case.time_ratio(r):.2f}" if r in case.recipes else "–" for r in RECIPES]
    return table_line(f"`{case.model}`", f"`{case.backend}`", *ratios)


def shares_line(cases, recipe):
    return table_line(f"`{recipe}`", *(f"{mean_share(cases, recipe, b):.2f}" for b in BACKENDS))


def test_the_docs_tables_are_the_measured_ones(cases):
    lines = [*map(peaks_line, cases), *map(times_line, cases)]
    lines += [shares_line(cases, recipe) for recipe in (PER_LAYER, NESTED, EXPERT)]
    documented = (ROOT / "docs" / "planner.md").read_text().splitlines()
    assert [line for line in lines if line not in documented] == []


def test_the_docs_summary_is_the_measured_one(cases):
    pairs = [(case.ours[name], case.theirs[name]) for case in cases for name in case.recipes]
    assert all(ours.peak_bytes <= theirs.peak_bytes for ours, theirs in pairs)
    assert all(ours.step_flops <= theirs.step_flops for ours, theirs in pairs)
    assert f"in all {len(pairs)} cases, and never with more FLOPs." in prose("docs/planner.md")


def test_the_readmes_shares_of_the_experts_recomputation_are_the_measured_ones(cases):
    eager, inductor = (mean_share(cases, EXPERT, backend) for backend in BACKENDS)
    readme = prose("README.md")
    assert f"with {eager:.2f} of the recomputation under `aot_eager`" in readme
    assert f"with {inductor:.2f} under Inductor" in readme


def test_the_docs_peaks_at_fractional_budgets_are_the_measured_ones(rows):
    peaks = {(r.model, r.backend, r.solver): r.peak_bytes for r in rows if r.budget == 0.2}
    page = prose("docs/tradeoff.md")
    for model in ("gpt2-mini", "vit-mini", "llama-mini", "resnet-mini"):
        solvers = ("planner", "late-layers", "torch-dp")
        cells = [f"{peaks[model, backend, s] / 1e6:.1f}" for backend in BACKENDS for s in solvers]
        assert table_line(f"`{model}`", *cells) in page
    for _, _, against_dp, _, against_late, *_, ours, theirs in against_solvers(rows).rows[:-1]:
        assert table_line(against_dp, against_late, ours, theirs) in page


def test_the_allowance_covers_every_measured_error_of_the_prediction(rows):
    pytest.importorskip("torch")
    from knapbench.planner.peak_budget import allowance

    planned = [row for row in rows if row.solver == "planner" and row.predicted_peak_bytes]
    assert planned
    for row in planned:
        margin = 1 + allowance(fused=row.backend == "inductor", on_cpu=True)
        assert row.peak_bytes <= row.predicted_peak_bytes * margin, row
