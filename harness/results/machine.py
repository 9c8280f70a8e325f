"""What a result says of the machine that made it: no host name, and no path."""

from __future__ import annotations

import contextlib
import platform
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from knapbench.solvers.limits import usable_cores

from .hashes import digest, version_of

_PACKAGES = ("knapbench", "numpy", "scipy", "numba", "torch", "ortools", "memray", "pyperf")
_CPU_INFO = Path("/proc/cpuinfo")
# A virtual machine may call every generation of a processor by one name, such as "AMD EPYC".
_GENERATION_FIELDS = ("cpu family", "model", "CPU implementer", "CPU part")


@dataclass(frozen=True)
class Machine:
    id: str  # a hash of the host's name and hardware
    processor: str
    cores: int
    memory_bytes: int
    system: str
    huge_pages: str
    versions: dict[str, str]


@cache
def this_machine() -> Machine:
    processor = _processor()
    cores = usable_cores()
    memory_bytes = psutil.virtual_memory().total
    installed = {name: version for name in _PACKAGES if (version := version_of(name))}
    return Machine(
        id=digest([f"{platform.node()} {processor} {cores} {memory_bytes >> 30}".encode()]),
        processor=processor,
        cores=cores,
        memory_bytes=memory_bytes,
        system=f"{platform.system()} {platform.release().partition('-')[0]} {platform.machine()}",
        huge_pages=_huge_pages(),
        versions={"python": platform.python_version(), **installed},
    )


def _processor() -> str:
    cpu = _cpu_fields()
    name = cpu.get("model name") or platform.machine()
    numbers = [f"{field} {cpu[field]}" for field in _GENERATION_FIELDS if cpu.get(field)]
    return f"{name} ({', '.join(numbers)})" if numbers else name


def _cpu_fields() -> dict[str, str]:
    """Each core repeats the fields, and the first core's are kept."""
    fields: dict[str, str] = {}
    with contextlib.suppress(OSError):
        for line in _CPU_INFO.read_text().splitlines():
            field, _, value = line.partition(":")
            fields.setdefault(field.strip(), value.strip())
    return fields


def _huge_pages() -> str:
    try:
        modes = Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text()
    except OSError:
        return "unknown"
    return modes.partition("[")[2].partition("]")[0]
