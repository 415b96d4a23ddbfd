"""How much memory this process may use, which in a container or a job is less than there is."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil


def memory_bytes(root: Path = Path("/")) -> int:
    """Returns the least of the machine's memory, its control groups' limits, and Slurm's."""
    return min([psutil.virtual_memory().total, *_control_groups(root), *_slurm()])


def _control_groups(root: Path) -> Iterator[int]:
    """Yields the limit of each of this process's control groups, of Linux's version 1 or 2."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.strip("/"))
            for folder in (own, *own.parents):
                with contextlib.suppress(OSError, ValueError):  # Absent, or "max".
                    yield int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())


def _slurm() -> Iterator[int]:
    """Yields a job's allowance, which some clusters enforce without control groups."""
    per_node, per_cpu = (int(os.environ.get(f"SLURM_MEM_PER_{x}") or 0) for x in ("NODE", "CPU"))
    if megabytes := per_node or per_cpu * int(os.environ.get("SLURM_CPUS_ON_NODE") or 0):
        yield megabytes * 2**20
