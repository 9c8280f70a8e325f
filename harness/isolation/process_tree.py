"""Watching the memory of a worker and of whatever it spawns, from outside."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

import psutil

# Finding a process's shared pages walks its page table, which takes tens of milliseconds a gigabyte
# and stalls its own allocations. So that gets at most this share of the time.
_WALKING_SHARE = 0.005


class ProcessTree:
    """The descendants of a supervisor: the oldest is the worker."""

    def __init__(self, supervisor_pid: int) -> None:
        self._supervisor = psutil.Process(supervisor_pid)
        self._members: list[psutil.Process] = []
        self._newest_pid: str | None = None
        self._shared: dict[psutil.Process, tuple[int, float]] = {}  # bytes, and until when

    def resident_bytes(self) -> tuple[int, int]:
        """The worker's resident size, and its descendants' less the pages that they share."""
        self._refresh()
        own = children = 0
        readings = {}
        for place, process in enumerate(self._members):
            with contextlib.suppress(psutil.Error):
                reading = readings[process.pid] = process.memory_info()
                if place == 0:
                    own = reading.rss
                # Between vfork and exec, a child reports its parent's memory as its own.
                elif reading != readings.get(process.ppid()):
                    children += max(reading.rss - self._shared_bytes(process), 0)
        return own, children

    def _shared_bytes(self, process: psutil.Process) -> int:
        shared, good_until = self._shared.get(process, (0, 0.0))
        if time.monotonic() >= good_until:
            began_s, pages = time.thread_time(), process.memory_full_info()
            shared, walk_s = pages.rss - pages.uss, time.thread_time() - began_s
            self._shared[process] = shared, time.monotonic() + walk_s / _WALKING_SHARE
        return shared

    def send_signal(self, number: int) -> None:
        self._refresh()
        for process in self._members:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)

    def _refresh(self) -> None:
        # Listing every process would disturb a timing, so do it only after one has been created.
        newest_pid = _newest_pid()
        if newest_pid is None or newest_pid != self._newest_pid or not self._members:
            self._newest_pid = newest_pid
            with contextlib.suppress(psutil.Error):
                found = self._supervisor.children(recursive=True)
                self._members = sorted(
                    found, key=lambda process: (process.create_time(), process.pid)
                )
                self._shared = {
                    process: self._shared[process] for process in self._shared.keys() & found
                }


def _newest_pid() -> str | None:
    try:
        last = Path("/proc/loadavg").read_text().split()[-1]
    except OSError:
        return None
    return None if last == "0" else last  # some sandboxes do not keep the count
