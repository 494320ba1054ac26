import os

import pytest

from clustering_spark import machine

V1, V2 = "4:memory:/pod/job\n2:cpu,cpuacct:/pod/job\n0::/\n", "0::/pod/job\n"


@pytest.fixture
def container(tmp_path, monkeypatch):
    """A host of 64 cores, with these files in place of the kernel's."""

    def make(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    machine._cpu_quota.cache_clear()
    yield make
    machine._cpu_quota.cache_clear()


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 1),
        (V2, {"pod/cpu.max": "250000 100000\n", "pod/job/cpu.max": "max 100000\n"}, 3),
        (V2, {"pod/job/cpu.max": "max 100000\n"}, 16),
        (V1, {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "50000\n"}, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
        ("", {}, 16),
    ],
)
def test_threads_follow_the_cpu_quota(container, membership, files, cores):
    container(membership, files)
    assert machine.core_count() == cores


@pytest.mark.parametrize(
    ("membership", "name"),
    [
        ("0::/\n", "memory.max"),
        (V2, "pod/memory.max"),
        (V1, "memory/pod/job/memory.limit_in_bytes"),
    ],
)
def test_memory_follows_the_limit_of_any_group_above(container, membership, name):
    container(membership, {name: f"{1 << 20}\n", "pod/job/memory.max": "max\n"})
    assert machine.memory_bytes() == 1 << 20
