"""The CPU's meter counts what every thread allocates and frees."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from knapbench.planner.step.meters import CpuMeter


def block(size_bytes):
    return torch.empty(size_bytes, dtype=torch.uint8)


def peak_of(step):
    with CpuMeter().recording() as readings:
        step()
    return readings[-1].peak_bytes


@pytest.fixture
def on_another_thread():
    with ThreadPoolExecutor(1) as pool:
        yield lambda work: pool.submit(work).result()


def test_a_block_that_another_thread_frees_stops_counting(on_another_thread):
    def step():
        for _ in range(5):
            on_another_thread([block(1000)].clear)

    assert peak_of(step) == 1000


def test_a_block_that_another_thread_allocates_counts(on_another_thread):
    def step():
        prefetched = []
        on_another_thread(lambda: prefetched.append(block(1000)))
        block(200)
        prefetched.clear()
        block(300)

    assert peak_of(step) == 1200


def test_shared_memory_counts_beside_the_rest():
    def step():
        held = [block(1000), torch.UntypedStorage._new_shared(4096), block(200)]
        del held[1]
        block(300)

    assert peak_of(step) == 5296


def test_marks_divide_the_readings():
    meter = CpuMeter()
    with meter.recording() as readings:
        meter.mark()
        held = block(1000)
        block(500)
        meter.mark()
        del held
    assert [reading[:2] for reading in readings] == [(0, 0), (1500, 1000), (1000, 0)]


def test_a_recording_leaves_nothing_that_lowers_the_next():
    """The allocator remembers the address of a block that is freed after a recording has ended."""
    for _ in range(50):
        peak_of(lambda: None)
        older = [block(1) for _ in range(50)]
        assert peak_of(lambda older=older: (older.clear(), block(1000))) == 1000
