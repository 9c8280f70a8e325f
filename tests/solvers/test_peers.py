import pytest

import knapbench
from knapbench.solvers import extras

OFF_BY_ONE = [25, 5, 22, 26], [25, 2, 27, 28], 72


@pytest.mark.parametrize(
    "solver", ["torch-dp", "torch-ilp", "torch-greedy", "ortools", "cp-sat", "highs"]
)
def test_a_peer_is_given_the_problem_that_we_mean(solver):
    assert knapbench.solve(*OFF_BY_ONE, solver).saved == [1, 2, 3]


def test_pytorchs_plan_over_budget_is_passed_on_and_never_called_optimal():
    plan = knapbench.solve(*OFF_BY_ONE, "torch-hirschberg")
    assert (plan.value, plan.memory, plan.optimal) == (80, 73, False)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match="'peers' extra"):
        knapbench.solve(*OFF_BY_ONE, "ortools")


@pytest.mark.parametrize("solver", ["ortools", "cp-sat"])
def test_a_peer_that_takes_only_integers_still_takes_floats(solver):
    assert knapbench.solve([0.3, 0.0, 0.25, 0.25], [3.5, 1, 3, 3], 0.5, solver).saved == [1, 2, 3]
