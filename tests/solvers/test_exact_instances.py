"""Instances of full size. The time limits only keep a fault from hanging the suite."""

import csv
import json
import tracemalloc

import numpy as np
import pytest
from oracle import SHARED, needs_shared

import knapbench
from knapbench.instances import generate, read_instances
from knapbench.solvers.exact import states

HARD_FAMILIES = [
    "uncorrelated",
    "weakly-correlated",
    "strongly-correlated",
    "inverse-strongly-correlated",
    "subset-sum",
    "repeats-uncorrelated",
    "repeats-strongly-correlated",
    "repeats-subset-sum",
    "activation",
    "spanner",
    "profit-ceiling",
]


def solved(problem, **options):
    plan = knapbench.solve(problem.memory, problem.runtime, problem.budget, **options)
    assert problem.fits(np.array(plan.saved, np.int64))
    return plan


def beyond_reach():
    """Subset-sum with 56-bit weights: an exact fill takes some 2^30 states a side to find."""
    weights = np.random.default_rng(0).integers(1, 2**56, 100)
    return knapbench.Problem.of(weights, weights, int(weights.sum()) // 2)


@pytest.mark.parametrize("n", [100, 500, 2000])
@pytest.mark.parametrize("family", HARD_FAMILIES)
def test_hard_families_are_proved_in_little_memory(family, n):
    for seed in range(3):
        problem = generate(family, n, 380_000_000, seed).problem
        assert solved(problem, time_limit=60, memory_limit=300_000_000).optimal


@pytest.mark.parametrize("family", [*HARD_FAMILIES, "circle"])
def test_it_agrees_with_the_whole_table(family):
    for seed in range(3):
        problem = generate(family, 150, 60_000, seed).problem
        assert solved(problem).value == solved(problem, solver="dp").value


@needs_shared
@pytest.mark.parametrize(
    "path", sorted(SHARED.glob("real-models/*.json")), ids=lambda path: path.stem
)
def test_real_models_in_bytes_and_as_pytorch_normalises_them(path):
    (instance,) = read_instances(path)
    memory, runtime = instance.problem.memory, instance.problem.runtime
    assert instance.optima
    for budget, optimum in instance.optima.items():
        for unit in (1, instance.problem.full_budget):
            plan = knapbench.solve(memory / unit, runtime, budget / unit)
            assert plan.optimal and plan.value == optimum


@needs_shared
def test_the_shared_hard_instances():
    listed = [json.loads(path.read_text()) for path in (SHARED / "hard-instances").glob("*.json")]
    assert listed
    for each in listed:
        plan = knapbench.solve(each["memory"], each["runtime"], each["budget"], time_limit=60)
        assert plan.optimal and plan.value == each["optimum"] and plan.memory <= each["budget"]


@needs_shared
def test_the_public_instances():
    folder = SHARED / "public-instances"
    for row in csv.DictReader((folder / "optima.csv").read_text().splitlines()):
        first, *others = read_instances(folder / row["file"])
        optimum = pytest.approx(float(row["optimum"]), abs=1e-4, rel=0)
        if row["format"] == "jooken" and ("400_c" in row["file"]) == ("g_10" in row["file"]):
            plan = solved(first.problem, time_limit=0.3)  # these can take seconds or minutes
            assert plan.value <= int(row["optimum"]) <= plan.upper_bound
            continue
        plan = solved(first.problem, time_limit=60)
        assert plan.optimal and plan.value == optimum, row["file"]
        assert [solved(each.problem).value for each in others] == [each.optimum for each in others]


@pytest.mark.parametrize(
    "limit", [{"time_limit": 0}, {"time_limit": 0.05}, {"memory_limit": 0}, {"memory_limit": 10**6}]
)
def test_a_limit_gives_a_good_plan_and_a_bound(limit):
    problem = beyond_reach()
    plan = solved(problem, **limit)
    assert not plan.optimal
    assert 0.95 * problem.budget < plan.value < plan.upper_bound == problem.budget


def test_allocations_stay_within_the_memory_limit():
    problem, limit = beyond_reach(), 20_000_000
    solved(problem, memory_limit=limit)  # loads the kernels
    tracemalloc.start()
    try:
        solved(problem, memory_limit=limit)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert limit / 4 < peak <= limit


def test_it_stops_by_itself_at_the_most_states(monkeypatch):
    monkeypatch.setattr(states, "MOST_STATES", 2**12)
    assert not solved(beyond_reach()).optimal


def test_the_plan_does_not_depend_on_limits_that_are_not_reached():
    problem = generate("subset-sum", 100, 380_000_000, 0).problem
    assert solved(problem) == solved(problem, time_limit=600, memory_limit=10**9)
