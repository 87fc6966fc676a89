"""How much memory this process may still take."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

GIGABYTE = 10**9

# Per cgroup version: the folder, the limit's file and the memory.stat entry that cannot be evicted.
_CGROUP_V2 = ("", "memory.max", "anon")
_CGROUP_V1 = ("memory", "memory.limit_in_bytes", "total_rss")


class Neighbours(NamedTuple):
    """Who else will need memory. Both counts of runs include this one."""

    runs_on_card: int = 1
    runs_on_machine: int = 1
    workers_per_run: int = 0


def available_ram(root: Path = Path("/")) -> int:
    """Free bytes, within the limits that a container or a cluster job sets."""
    return min([psutil.virtual_memory().available, *_cgroup_headrooms(root)])


def _cgroup_headrooms(root: Path) -> Iterator[int]:
    memberships = root / "proc/self/cgroup"
    if not memberships.exists():
        return
    for membership in memberships.read_text().splitlines():
        _, controllers, group = membership.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit_name, used_name = _CGROUP_V1 if controllers else _CGROUP_V2
        own = Path(group.lstrip("/"))
        for ancestor in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / mount / ancestor
            limit = folder / limit_name
            if limit.exists() and limit.read_text().strip() != "max":
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield int(limit.read_text()) - int(stats[used_name])
