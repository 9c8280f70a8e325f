"""What each figure draws, from made-up rows. Nothing is saved, which is the slow part."""

import math

import pytest
from driving import results, row

from knapbench.harness.analysis.joining import joined
from knapbench.plots.captioned import NotDrawn
from knapbench.plots.figures import FIGURES, draw_figures
from knapbench.plots.style import styles_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
W = 380_000_000
FAILED = {"gap": None, "time_median_s": None}


def draw(name, runs=(), gaps=()):
    return FIGURES[name](results(runs, gaps))


def peaking(solver, n, capacity, peak, **fields):
    return row(solver, n, capacity, peak_rss_bytes=int(peak) + 9, baseline_rss_bytes=9, **fields)


def column(drawn, name):
    return [point[name] for point in drawn.points]


def titles(drawn):
    return [axes.get_title() for axes in drawn.figure.axes]


def lines(axes, label):
    return [line for line in axes.lines if line.get_label() == label]


PAPER_RUNS = [
    peaking("dp", 4, W, 15e9, purpose="paper"),
    row("dp", 100, W, status="oom", requested_bytes=307 * 10**9, purpose="paper", **FAILED),
    *(
        peaking("hirschberg", n, W, 6e9, memray_peak_bytes=61 * 10**8, purpose="paper", **fields)
        for n, fields in ((100, {}), (2000, {"memray_overhead": 0.004}))
    ),
]


def test_the_memory_figure_keeps_measured_refused_and_predicted_bytes_apart():
    drawn = draw("paper_memory", PAPER_RUNS)
    points = {(x["solver"], x["n"], x["kind"]): x["bytes"] for x in drawn.points}
    assert points == {
        ("dp", 4, "rss"): 15e9,
        ("dp", 100, "refused"): 307e9,
        **{("dp", n, "predicted"): 8 * (n + 1) * (W + 1) for n in (4, 100, 2000)},
        **{("hirschberg", n, "rss"): 6e9 for n in (100, 2000)},
        **{("hirschberg", n, "memray"): 6.1e9 for n in (100, 2000)},
    }
    rss, memray = drawn.figure.axes
    marks = {line.get_marker(): list(line.get_xdata()) for line in lines(rss, "dp")}
    assert marks == {"s": [4], "X": [100], "": [4, 100, 2000]}
    assert list(lines(memray, "hirschberg")[0].get_ydata()) == [6.1e9] * 2
    assert lines(rss, "the paper's 64 GB")[0].get_ydata()[0] == 64e9


def test_a_caption_says_what_its_own_rows_need_said():
    said = ("at most 0.40%", "1 run ran out of memory (dp)")
    assert all(words in draw("paper_time", PAPER_RUNS).caption for words in said)
    plain = [row("hirschberg", n, W, purpose="paper") for n in (10, 100)]
    assert not any(words in draw("paper_time", plain).caption for words in said)


@pytest.mark.parametrize(
    "other_way",
    [
        {"threads": 8},
        {"code_hash": "h1"},
        {"memray_overhead": 0.001},
        {"process_first_calls_s": (1.0,), "process_medians_s": (1.0,)},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_no_line_joins_times_that_were_measured_in_different_ways(other_way):
    runs = [row("dp", n) for n in (10, 30, 50)] + [row("dp", n, **other_way) for n in (20, 40)]
    (axes,) = draw("time_vs_n", runs).figure.axes
    found = {tuple(line.get_xdata()): bool(line.get_alpha()) for line in axes.lines}
    assert found == {(10, 30, 50): False, (20, 40): True}


def test_times_of_different_machines_or_folders_never_share_a_panel():
    runs = [row("dp", n, machine=machine) for machine in ("ha", "hb") for n in (10, 20)]
    assert [x.split("\n")[1] for x in titles(draw("time_vs_n", runs))] == [
        "machine ha",
        "machine hb",
    ]
    both = joined({"old": results(runs[:2]), "new": results(runs[:2])})
    assert [x.split("\n")[1] for x in titles(FIGURES["time_vs_n"](both))] == ["old", "new"]


def test_machines_come_in_one_order_at_every_w():
    places = [(10**4, "ha"), (10**4, "hb"), (10**5, "hb"), (10**5, "ha")]
    runs = [row("dp", n, w, machine=machine) for w, machine in places for n in (10, 20)]
    assert [x[-2:] for x in titles(draw("time_vs_n", runs))] == ["ha", "hb", "ha", "hb"]


def test_a_disturbed_time_is_ringed():
    drawn = draw("time_vs_n", [row("dp", 10), row("dp", 20, time_median_s=5, disturbed=True)])
    (ring,) = lines(drawn.figure.axes[0], "disturbed by other work")
    assert ring.get_xydata().tolist() == [[20, 5]]
    assert "disturbed 1 run (dp)" in drawn.caption


def test_the_papers_figures_take_a_smaller_w_or_say_why_not():
    runs = [row("hirschberg", n, 10**5, purpose="paper") for n in (10, 100)]
    drawn = draw("paper_time", [*runs, row("dp", 100, W, purpose="paper")])
    assert column(drawn, "capacity") == [10**5] * 2
    assert "outside the paper's W" in drawn.figure.get_suptitle()
    both = joined({"small": results(runs), "large": results(PAPER_RUNS)})
    assert set(column(FIGURES["paper_time"](both), "result_folder")) == {"small", "large"}
    for name in ("paper_time", "paper_memory", "paper_gap"):
        assert "two values of n" in draw(name, runs[:1]).reason
        assert draw(name, [row("hirschberg")]) is None


def test_a_suites_purpose_chooses_its_figures_and_its_name_does_not():
    def variants(**fields):
        return results([row("hirschberg-fast", options=x, **fields) for x in ("", "bands=false")])

    assert not draw_figures(variants(suite="ablation"))
    assert list(draw_figures(variants(purpose="ablation"))) == ["ablation"]


def test_largest_n_shows_what_fits_beside_what_was_tried():
    drawn = draw("largest_n", PAPER_RUNS)
    assert column(drawn, "predicted_largest_n") == [20, math.inf]
    assert 8 * 21 * (W + 1) <= 64e9 < 8 * 22 * (W + 1)
    assert column(drawn, "largest_finished_n") == [4, 2000]


def test_speedup_has_a_line_for_each_n_and_no_interval_from_one_process():
    def pair(n, capacity, dp_times):
        return [
            row(solver, n, capacity, process_medians_s=times, rounds_id="r")
            for solver, times in (("dp", dp_times), ("hirschberg", (1.0,) * len(dp_times)))
        ]

    runs = [*pair(100, 1000, (1.9, 2, 2.1)), *pair(100, 10**5, (3, 3.1)), *pair(9, 10**4, (0.5,))]
    drawn = draw("speedup", runs)
    line, _ = lines(drawn.figure.axes[0], "uncorrelated, n = 100")
    assert list(line.get_ydata()) == pytest.approx([2, 3.05], abs=0.01)
    first, _, lone = drawn.points
    assert (lone["speedup"], lone["interval_low"]) == (0.5, None)
    assert 1.7 < first["interval_low"] < 2 < first["interval_high"] < 2.3


def test_the_papers_gap_is_greedys_in_its_range_of_n():
    gaps = [
        row(solver, n, W, seed=seed, gap=gap * seed, purpose="paper")
        for solver, n, gap in (("greedy", 20, 0.2), ("greedy", 100, 0.05), ("approx", 100, 0.3))
        for seed in range(3)
    ]
    drawn = draw("paper_gap", gaps=gaps)
    assert column(drawn, "worst_gap") == [0.4, 0.1]
    assert "the worst is 10.0% (uncorrelated, n = 100)" in drawn.caption


def at_shares(solver, name, gaps, **fields):
    return [
        row(solver, instance=f"{name}@{share}", budget_share=share, gap=gap, **fields)
        for share, gap in zip((0.1, 0.5), gaps, strict=True)
    ]


def test_the_gap_is_drawn_against_the_share_with_greedys_whether_or_not_it_ran():
    gaps = [
        plan
        for family in ("a", "b")
        for seed, gap in enumerate((0.01, 0.02, 0.09))
        for plan in at_shares(
            "mine", f"{family}{seed}", (gap, gap / 2), family=family, seed=seed, greedy_gap=0.2
        )
    ]
    drawn = draw("gap_vs_share", gaps=gaps)
    assert [title.split("\n")[0] for title in titles(drawn)] == ["a", "b"]
    worst, median = lines(drawn.figure.axes[0], "mine")
    assert (list(worst.get_ydata()), list(median.get_ydata())) == ([0.09, 0.045], [0.02, 0.01])
    assert list(lines(drawn.figure.axes[0], "greedy")[0].get_ydata()) == [0.2, 0.2]


def test_each_model_has_a_panel_that_shows_only_solvers_that_miss():
    model = {"family": "models", "seed": None, "full_budget": 10**7}
    gaps = [
        *at_shares("ilp", "bert", (1e-13, 0), **model),
        *at_shares("torch-dp", "vit", (-0.1, -0.1), status="infeasible", overshoot=0.2, **model),
    ]
    drawn = draw("gap_vs_share_models", gaps=gaps)
    assert titles(drawn) == ["bert", "vit"]
    assert not lines(drawn.figure.axes[0], "ilp") and ": ilp." in drawn.caption
    assert column(drawn, "over_budget") == [0, 0, 1, 1]
    assert isinstance(draw("gap_vs_share_models", gaps=gaps[:1]), NotDrawn)


def test_a_scaling_figure_leaves_out_panels_without_lines_and_other_purposes():
    runs = [row("exact", n) for n in (10, 100, 1000)]
    runs += [row("exact", 10, 5), *(row("ortools", n, purpose="peers") for n in (10, 100))]
    drawn = draw("time_vs_n", runs)
    assert (len(drawn.figure.axes), set(column(drawn, "solver"))) == (1, {"exact"})
    assert draw("time_vs_capacity", runs[:3]) is None


def test_solvers_on_one_size_are_drawn_side_by_side_and_one_instance_is_not_drawn():
    runs = [peaking(name, 100, 1000, 1e6, seed=k) for k in (0, 1) for name in ("dp", "hirschberg")]
    assert list(draw_figures(results(runs))) == ["side_by_side"]
    assert not draw_figures(results(runs[:2], [row("greedy", gap=0.1), row("approx")]))


def test_a_performance_profile_counts_a_failure_against_its_solver():
    runs = [row("exact", seed=seed, time_median_s=2.0) for seed in range(8)]
    runs += [row("ilp", seed=seed) for seed in range(6)]
    runs += [row("ilp", seed=6, gap=0.1), row("ilp", seed=7, status="timeout", **FAILED)]
    (axes,) = draw("performance_profile", runs).figure.axes
    ends = {x.get_label(): (x.get_ydata()[0], x.get_ydata()[-1]) for x in axes.lines}
    assert ends == {"exact": (25, 100), "ilp": (75, 75)}


def test_capacities_of_64_bits_and_more_stay_exact():
    widths = [2**62 + 1, 2**62 + 2, 2**64 + 1]
    drawn = draw("time_vs_capacity", [row("exact", 10, width) for width in widths])
    assert column(drawn, "capacity") == widths


def test_no_two_solvers_of_a_figure_look_or_read_alike():
    labels = ["exact", "approx [e=1]", "approx [e=2]", *(f"{k}/mine.py:f" for k in range(9))]
    styles = styles_of(labels).values()
    assert len({(x["color"], x["marker"], x["linestyle"]) for x in styles}) == len(labels)
    assert len({x["label"] for x in styles}) == len(labels)
    assert styles_of(["a/b/mine.py:f"])["a/b/mine.py:f"]["label"] == "mine.py:f"
