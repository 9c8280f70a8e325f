"""Which plans get a trial, on a made-up step whose peaks are not all what the plans predict."""

import pytest

from knapbench.planner.fitting.next_trial import Chooser
from knapbench.planner.fitting.timeline import Activity, GraphId, Segment, Timeline
from knapbench.planner.fitting.trial_record import Trial, TrialRecord
from knapbench.planner.fitting.trials import RankTrial
from knapbench.planner.graph.plan import GraphPlan
from knapbench.planner.step.graphs import Site

MB = 10**6
GRAPH = GraphId(Site(0, 0, 0), "key", ())


def plan_of(cost, peak_mb):
    return GraphPlan("key", cost, 0, 0, 0, peak_mb * MB, ())


# As in a mixture of experts: the first trial's plan saves least, but many cheaper ones peak lower.
FIRST = plan_of(750, 479)
FRONTIER = [FIRST, *(plan_of(100 + (520 - peak) // 2, peak) for peak in range(520, 439, -2))]


def searched(budget_mb, excess_mb, most_trials=8, may_exceed_budget=True):
    """`excess_mb` gives how far a predicted peak is too low. The first plan's is right."""
    record = TrialRecord(budget_mb * MB)
    chooser, plans = Chooser(record, most_trials, lambda: may_exceed_budget), {GRAPH: FIRST}
    while plans:
        predicted_mb = plans[GRAPH].peak_bytes // MB
        peak = (predicted_mb + (0 if plans[GRAPH] is FIRST else excess_mb(predicted_mb))) * MB
        segments = (
            Segment(Activity("forward", 0, ()), 0, 0, 0, 0),
            Segment(Activity("backward", 0, ()), 0, peak, 0, 0),
        )
        timeline, frontiers = Timeline((GRAPH,), segments), {GRAPH: FRONTIER}
        rank = RankTrial(plans, frontiers, timeline, 0, True, False, False, frozenset(), None)
        record.trials.append(Trial([rank]))
        plans = chooser.next_move()
    assert len(record.trials) <= most_trials
    return record


def test_a_right_prediction_gives_the_cheapest_plan_that_fits():
    assert searched(492, lambda _: 0).best.plans[GRAPH].peak_bytes == 492 * MB


@pytest.mark.parametrize("most_trials", range(3, 9))
def test_misses_do_not_use_up_the_trials_at_the_edge_of_the_budget(most_trials):
    def excess_mb(predicted_mb):  # each plan near the budget misses it by a little
        return max(493 - predicted_mb, 0) if predicted_mb >= 476 else 0

    record = searched(492, excess_mb, most_trials)
    assert record.fits and record.best.cost < 130


def test_one_outlier_does_not_end_in_a_refusal():
    record = searched(467, lambda predicted_mb: 70 if predicted_mb == 466 else 0)
    assert record.fits and record.best.cost <= 140


def test_outliers_do_not_leave_the_first_costly_plan():
    record = searched(482, lambda predicted_mb: 70 if predicted_mb >= 450 else 0)
    assert record.fits and record.best.cost <= 140


def test_a_floor_that_no_plan_shows_is_refused_before_the_trials_run_out():
    record = searched(467, lambda predicted_mb: max(500 - predicted_mb, 0), most_trials=20)
    assert not record.fits and len(record.trials) <= 8


@pytest.mark.parametrize("survives", [True, False])
def test_only_a_step_that_survives_a_miss_tries_what_an_outlier_has_ruled_out(survives):
    record = searched(467, lambda _: 70, may_exceed_budget=survives)
    assert any(trial.plans[GRAPH] is FRONTIER[-1] for trial in record.trials) == survives
