from types import SimpleNamespace

import jax
import psutil
import pytest

from jaxaudio.train import devices, host

GIB = 2**30


@pytest.mark.parametrize(
    "groups,limits",
    [
        ("0::/", {"memory.max": GIB}),
        ("0::/job/step", {"job/memory.max": GIB, "job/step/memory.max": "max"}),
        ("3:cpu:/a\n2:memory:/docker/a", {"memory/memory.limit_in_bytes": GIB}),
    ],
)
def test_a_containers_or_a_jobs_limit_counts(tmp_path, groups, limits):
    contents = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in (contents | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert host.memory_bytes(tmp_path) == GIB


def test_without_control_groups_it_is_the_machines_memory_or_slurms(tmp_path, monkeypatch):
    assert host.memory_bytes(tmp_path) == psutil.virtual_memory().total
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "256")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert host.memory_bytes(tmp_path) == GIB


@pytest.mark.parametrize("stats", [None, {"bytes_limit": 0}])
def test_a_device_that_states_no_limit_gets_the_hosts(stats, monkeypatch):
    monkeypatch.setattr(jax, "devices", lambda: [SimpleNamespace(memory_stats=lambda: stats)])
    assert devices.memory() == host.memory_bytes() // 2
