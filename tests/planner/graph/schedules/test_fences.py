"""A fence changes no value, and takes no memory."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from knapbench.planner.graph.schedules.fences import _signal_after, _wait_for
from knapbench.planner.step.meters import CpuMeter


def test_a_fence_does_not_copy_a_concatenation():
    def joined(x):
        return x.amax(), torch.cat([x.sin(), x.cos()], 1)

    x = torch.randn(256, 256)
    module = make_fx(joined, tracing_mode="fake")(x)
    largest, concatenation = module.graph.output_node().all_input_nodes
    with largest.meta["val"].fake_mode:
        _wait_for(_signal_after(largest), concatenation)
    module.recompile()
    fenced = torch._inductor.compile(module, [x])
    torch.testing.assert_close([*fenced(x)], [*joined(x)])
    with CpuMeter().recording() as readings:
        fenced(x)
    assert 2 * x.nbytes <= readings[-1].peak_bytes < 3 * x.nbytes
