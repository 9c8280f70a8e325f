"""What each of two gloo processes runs. It lies here so that a spawned process can import it."""

import copy
import os

import pytest
import torch
import torch.distributed as dist
from planner_toys import compiled, gated
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from knapbench import planner
from knapbench.planner.fitting import lockstep
from knapbench.planner.step.meters import CpuMeter

BUDGET = 15_000_000


def with_ddp(model):
    return compiled(nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1.1))


def with_fsdp2(model):
    mesh = init_device_mesh("cpu", (2,))
    for block in model:
        block.compile(backend="aot_eager")
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def whole(tensor):
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def peak_of_two_steps(model, step):
    """A plain sum of the profiler's events would miss what gloo's threads free."""
    model.zero_grad()
    with CpuMeter().recording() as readings:
        step()
        step()
    return readings[-1].peak_bytes


def check_fit(rank, distribute):
    torch.compiler.reset()
    model, rows = gated(4, 1024, width=128)
    twin, x, net = copy.deepcopy(model), rows.chunk(2)[rank].clone(), distribute(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6, momentum=0.9)

    def step():
        ballast = torch.empty(rank * 1_000_000, dtype=torch.uint8)  # one rank has less room
        net(x).sum().backward()
        del ballast
        optimizer.step()

    with planner.fit(model, step, BUDGET, optimizer, cache=False, trials=3) as fitted:
        assert not optimizer.state
        assert all(map(torch.equal, map(whole, model.parameters()), twin.parameters()))
        step()
        (twin(rows).sum() / 2).backward()
        for ours, eager in zip(model.parameters(), twin.parameters(), strict=True):
            torch.testing.assert_close(whole(ours.grad), eager.grad, rtol=1e-3, atol=1e-3)
        assert peak_of_two_steps(model, step) <= BUDGET < fitted.default_peak_bytes
    saved = [None, None]
    dist.all_gather_object(saved, [plan.saved for plan in fitted.plans])
    assert saved[0] == saved[1] and len(fitted.plans) > 1


def check_lack_of_memory(rank, failing_ranks):
    model, x = gated(2, 8)
    errors = [torch.OutOfMemoryError("CUDA out of memory.")] * (rank in failing_ranks)

    def fail_once(gradient):
        if errors:
            raise errors.pop()

    for block in model:
        block.compile(backend="aot_eager")
    hook = torch.compiler.disable(lambda _, __, output: output.register_hook(fail_once) and None)
    model[0].register_forward_hook(hook)
    net = nn.parallel.DistributedDataParallel(model)
    return planner.fit(net, lambda: net(x).sum().backward(), "1GB", cache=False, trials=2)


def fit_on_rank(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    for distribute in (with_ddp, with_fsdp2):
        check_fit(rank, distribute)
    assert check_lack_of_memory(rank, {0, 1}).trials >= 2
    # The other rank waits in a collective, which ends only when this one leaves the job.
    lockstep._PATIENCE_S = 1
    with pytest.raises(MemoryError if rank else RuntimeError, match="alike" if rank else None):
        check_lack_of_memory(rank, {1})
    os._exit(0)
