"""Reading the true memory use of a step: from the profiler on a CPU, and the allocator on CUDA."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol

import torch

from knapbench.planner import torch_private as private
from knapbench.solvers.errors import InputError
from knapbench.solvers.limits import free_memory_bytes

_MARK = "knapbench: mark"
# What the CPU's allocator, the CUDA runtime (also through Triton), cuBLAS and cuDNN say.
_LACK_OF_MEMORY = ("DefaultCPUAllocator", "std::bad_alloc", "out of memory", "_ALLOC_FAILED")


class Reading(NamedTuple):
    """Bytes above those alive when the recording began."""

    peak_bytes: int  # since the mark before
    live_bytes: int
    time_s: float  # by the clock of the device that did the work


class Meter(Protocol):
    survives_exhaustion: bool  # whether using all the free memory raises, and does not kill

    def recording(self) -> AbstractContextManager[list[Reading]]:
        """When the block ends, the list has a reading for each mark and one for the end."""

    def mark(self) -> None: ...

    def free_bytes(self) -> int:
        """What this process could still allocate."""


class CpuMeter:
    survives_exhaustion = False

    @contextmanager
    def recording(self) -> Iterator[list[Reading]]:
        if private.profiler_is_running():
            raise InputError("a step's peak on a CPU comes from torch.profiler, which is in use")
        readings: list[Reading] = []
        self._times: list[float] = []
        with (
            private.counting_on_every_thread(),
            torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as seen,
        ):
            # Its event gives the total at the start, and it keeps every later total above 0.
            anchor = torch.empty(1, dtype=torch.uint8, device="cpu")
            yield readings
            self.mark()
            del anchor  # freed later, it would stay in the allocator's books
        readings += self._readings(private.marked_memory_events(seen, _MARK))

    def _readings(self, events: list[tuple[int, int] | None]) -> Iterator[Reading]:
        """The profiler has no events from other threads, such as gloo's, but the totals have."""
        first_total = next((event[1] for event in events if event), 0)
        peak = allocated = shared = 0
        times = iter(self._times)
        for event in events:
            if event is None:
                yield Reading(peak, allocated + shared, next(times))
                peak = allocated + shared
                continue
            change, total = event
            if total:
                allocated = total - first_total
            else:
                shared += change
            peak = max(peak, allocated + shared)

    def mark(self) -> None:
        self._times.append(time.perf_counter())
        with torch.profiler.record_function(_MARK):
            pass

    def free_bytes(self) -> int:
        return free_memory_bytes()


class CudaMeter:
    """The allocator counts on the host as kernels are queued, so a mark waits for nothing.

    A budget holds for each device, so the readings are those of the one with the highest peak.
    """

    survives_exhaustion = True

    def __init__(self, devices: Iterable[torch.device]) -> None:
        self._devices = sorted(devices, key=str)

    @contextmanager
    def recording(self) -> Iterator[list[Reading]]:
        self._marks: dict[torch.device, list[tuple[int, int, Any]]] = defaultdict(list)
        self._baselines = {device: torch.cuda.memory_allocated(device) for device in self._devices}
        for device in self._devices:
            torch.cuda.reset_peak_memory_stats(device)
        readings: list[Reading] = []
        yield readings
        self.mark()
        for device in self._devices:
            torch.cuda.synchronize(device)
        highest = max(self._marks.values(), key=lambda marks: max(peak for peak, _, _ in marks))
        first = highest[0][2]
        readings += (
            Reading(peak, live, first.elapsed_time(at) / 1e3) for peak, live, at in highest
        )

    def mark(self) -> None:
        for device, baseline in self._baselines.items():
            peak = torch.cuda.max_memory_allocated(device) - baseline
            live = torch.cuda.memory_allocated(device) - baseline
            event = torch.cuda.Event(enable_timing=True)
            event.record(torch.cuda.current_stream(device))
            self._marks[device].append((peak, live, event))
            torch.cuda.reset_peak_memory_stats(device)

    def free_bytes(self) -> int:
        torch.cuda.empty_cache()
        return min(map(_free_bytes, self._devices))


def _free_bytes(device: torch.device) -> int:
    free, total = torch.cuda.mem_get_info(device)
    allowed = int(total * torch.cuda.get_per_process_memory_fraction(device))
    # What stays reserved after empty_cache lies between live tensors, and may be unusable.
    return max(min(free, allowed - torch.cuda.memory_reserved(device)), 0)


def meter_for(devices: Iterable[torch.device]) -> Meter:
    """A step that uses any GPU is measured on its GPUs, wherever its weights are kept."""
    accelerators = {device for device in devices if device.type != "cpu"}
    for device in accelerators:
        if device.type != "cuda":
            raise InputError(
                f"the planner measures steps on a CPU or on CUDA, not on {device.type}"
            )
    return CudaMeter(accelerators) if accelerators else CpuMeter()


def is_out_of_memory(error: BaseException | None, unrelated: BaseException | None = None) -> bool:
    """Also where Dynamo or Inductor has wrapped the error in one of its own.

    `unrelated` was already being handled before, so it is in the chain without being a cause.
    """
    seen = {id(unrelated)}
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, torch.OutOfMemoryError | MemoryError):
            return True
        if isinstance(error, RuntimeError) and any(
            words in str(error) for words in _LACK_OF_MEMORY
        ):
            return True
        error = getattr(error, "inner_exception", None) or error.__cause__ or error.__context__
    return False
