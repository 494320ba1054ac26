"""The cores and the memory that this process may use, within a container's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_MOST_THREADS = 16
_GROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def core_count() -> int:
    """How many threads to compute in."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return math.ceil(min(_MOST_THREADS, cores, _cpu_quota()))


def memory_bytes() -> int:
    if not hasattr(os, "sysconf"):
        return 8 << 30
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for group in _groups("memory"):
        sizes += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(sizes)


@cache
def _cpu_quota() -> float:
    """In cores. Control groups v2 keep quota and period in one file, v1 in two."""
    cores = math.inf
    for group in _groups("cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        numbers = [number for name in names for number in _numbers(group / name)]
        if len(numbers) == 2:
            cores = min(cores, numbers[0] / numbers[1])
    return cores


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those above it, each of which may set a limit."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, group = _GROUPS / (controller if controllers else ""), Path(path.lstrip("/"))
            # A container sees its own group at the mount itself, which is the last of these.
            yield from (mount / folder for folder in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    """Without "max" and -1, which mean that there is no limit."""
    return [int(word) for word in _read(file).split() if word.isdigit()]


def _read(file: Path) -> str:
    with suppress(OSError):
        return file.read_text()
    return ""
