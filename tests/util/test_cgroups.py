"""A container's quota bounds the threads and the memory."""

import os

import pytest

from pyrandomforest._util import resources as cgroups
from pyrandomforest._util.resources import require_memory
from pyrandomforest._util.threads import thread_count


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Return a function that lays out control groups, on a host of 64 cores."""

    def lay_out(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    cgroups.cpu_quota.cache_clear()
    yield lay_out
    cgroups.cpu_quota.cache_clear()


def version_1(quota):
    return {"cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "files", "threads"),
    [
        ("0::/", {}, 64),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/job", {"pod/cpu.max": "200000 50000", "pod/job/cpu.max": "800000 100000"}, 4),
        ("4:cpu,cpuacct:/docker/1f\n3:cpuset:/", version_1(200000), 2),
        ("4:cpu,cpuacct:/docker/1f", version_1(-1), 64),
    ],
)
def test_the_default_number_of_threads_is_within_the_quota(container, membership, files, threads):
    container(membership, files)
    assert thread_count(None) == thread_count(-1) == threads
    assert thread_count(7) == 7


@pytest.mark.parametrize(
    ("membership", "name"),
    [("0::/job", "job/memory.max"), ("5:memory:/docker/1f", "memory/memory.limit_in_bytes")],
)
def test_a_result_past_the_memory_limit_is_refused(container, membership, name):
    container(membership, {name: 10**8})
    require_memory(10**8, "It", "")
    with pytest.raises(ValueError, match=r"It would need 0\.2 GB"):
        require_memory(2 * 10**8, "It", "")
