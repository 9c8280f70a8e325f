"""The peak that `fit` reports is that of the training which follows."""

import pytest
import torch
from planner_toys import compiled, gated, measured_peak
from torch import nn

from knapbench import planner

pytestmark = pytest.mark.filterwarnings("error::knapbench.planner.plans.PlannerWarning")


@pytest.mark.parametrize("zeroing", ["in place", "after the forward pass"])
def test_gradients_that_outlive_a_step_count(zeroing):
    model, batch = gated(2, 256, width=64)
    net, optimizer = compiled(model), torch.optim.SGD(model.parameters(), 1e-3)

    def step():
        loss = net(batch).square().mean()
        optimizer.zero_grad(set_to_none=zeroing != "in place")
        loss.backward()
        optimizer.step()

    with planner.fit(model, step, "1GB") as fitted:
        assert measured_peak(model, step) == pytest.approx(fitted.peak_bytes, abs=100)


def test_sizes_that_an_earlier_profile_left_behind_do_not_lower_the_peak():
    """The allocator remembers a size by its address until a profiler sees that block freed."""
    model, batch = gated(2, 1024)
    net, carried = compiled(model), []

    def blocks(size_bytes):
        return [torch.empty(size_bytes, dtype=torch.uint8) for _ in range(50)]

    def step():
        carried.clear()
        model.zero_grad()
        net(batch).square().mean().backward()
        if is_poisoned and not torch.autograd._profiler_enabled():
            with torch.profiler.profile(profile_memory=True):
                earlier = blocks(50_000)
            del earlier
        carried.extend(blocks(40_000))

    peaks = []
    for is_poisoned in (False, True):  # noqa: B007
        with planner.fit(model, step, "1GB", cache=False) as fitted:
            peaks.append(fitted.peak_bytes)
    assert peaks[0] == peaks[1]


def test_the_optimizer_is_measured_though_a_scaler_skips_its_first_updates():
    model, batch = nn.Linear(256, 256), torch.randn(4, 256)
    net, optimizer = compiled(model), torch.optim.AdamW(model.parameters(), 1e-5)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**127)

    def step():
        scaler.scale(net(batch).square().sum()).backward()
        scaler.step(optimizer), scaler.update(), optimizer.zero_grad()

    with planner.fit(model, step, "1GB") as fitted:
        step()
        assert not optimizer.state
        while not optimizer.state:
            step()
        assert measured_peak(model, step) == pytest.approx(fitted.peak_bytes, rel=0.01)


def test_an_optimizer_that_never_steps_does_not_stall_the_fit():
    model = nn.Linear(4, 4)
    net, idle = compiled(model), torch.optim.SGD(model.parameters())
    assert planner.fit(model, lambda: net(torch.ones(4)).sum().backward(), "1GB", idle).trials == 1


def test_larger_batches_get_the_leanest_plan_and_others_keep_theirs():
    model, _ = gated(3)
    net, budget = compiled(model), 3_300_000

    def step(*sizes):
        for rows in sizes or (512, 256, 512):
            model.zero_grad()
            net(torch.ones(rows, 32)).sum().backward()

    with planner.fit(model, step, budget) as fitted:
        cheap = measured_peak(model, lambda: step(500))
        measured = len(fitted.plans)
        assert measured_peak(model, lambda: step(700, 720, 740)) <= budget < 700 / 500 * cheap
        assert measured_peak(model, lambda: step(500)) == cheap
        assert len(fitted.plans) == measured + 1
        with pytest.warns(planner.PlannerWarning, match="may exceed .* times the size"):
            step(4000)


def test_a_fit_under_inductor_holds_its_peak_and_gives_eager_gradients():
    model, batch = gated(2, 1024)
    net = torch.compile(model)

    def step(call=net):
        model.zero_grad()
        call(batch).square().mean().backward()
        return [weight.grad for weight in model.parameters()]

    expected = step(model)
    with planner.fit(model, step, "min", trials=1) as fitted:
        assert measured_peak(model, step) == fitted.peak_bytes < fitted.default_peak_bytes
        torch.testing.assert_close(step(), expected)
    assert [plan.backend for plan in fitted.plans] == ["inductor"] and fitted.recomputed_flops > 0
