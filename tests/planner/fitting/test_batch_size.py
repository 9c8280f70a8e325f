import math

import pytest
import torch
from planner_toys import compiled, gated
from torch import nn

from knapbench import planner
from knapbench.planner.fitting.batch_size import largest_size

PEAKS = {
    "linear": lambda size: 500 + 7 * size,
    "quadratic": lambda size: 500 + size**2,
    "flat at first": lambda size: max(900, 3 * size),
    "in steps": lambda size: 64 * math.ceil(size / 8),
    "out of memory": lambda size: 10 * size if size < 70 else math.inf,
    "constant": lambda size: 600,
}


@pytest.mark.parametrize("budget", [1, 507, 1000, 54321])
@pytest.mark.parametrize("shape", PEAKS)
def test_the_search_finds_what_trying_every_size_finds(shape, budget):
    peak, probed = PEAKS[shape], []

    def probe(size):
        probed.append(size)
        return peak(size) / budget, peak(size) <= budget

    expected = max((size for size in range(1, 20001) if peak(size) <= budget), default=0)
    assert largest_size(probe, 20000) == expected
    assert len(probed) == len(set(probed)) <= (7 if shape == "linear" else 24)


@pytest.mark.parametrize("budget", [1000, 9000, 54321])
def test_a_peak_that_falls_once_pieces_are_needed_does_not_slow_the_search(budget):
    probed = []

    def probe(size):
        probed.append(size)
        whole, in_pieces = 400 + 2.75 * size, 300 + 0.625 * size
        peak = whole if whole <= budget else in_pieces
        return peak / budget, peak <= budget

    assert largest_size(probe, 200_000) == (budget - 300) // 0.625
    assert len(probed) <= 12


def test_a_function_that_runs_the_step_itself_is_accepted_and_one_row_may_be_too_many():
    model = nn.Linear(2, 2)
    assert planner.largest_batch(model, lambda size: torch.ones(size, 250), "9.5kB") == 9
    with pytest.raises(planner.PeakTooLowError) as refusal:
        planner.largest_batch(model, lambda size: torch.ones(size, 250), 999)
    assert refusal.value.least_peak_bytes == 1000


@pytest.mark.slow
def test_the_largest_batch_fits_and_one_more_does_not():
    model, _ = gated(3)
    net = compiled(model)

    def step_for_size(size):
        batch = torch.randn(size, 64, 32)
        return lambda: net(batch).sum().backward()

    size = planner.largest_batch(model, step_for_size, "3MB")
    assert planner.fit(model, step_for_size(size), "3MB").default_peak_bytes > 3e6
    with pytest.raises(planner.PeakTooLowError):
        planner.fit(model, step_for_size(size + 1), "3MB")
