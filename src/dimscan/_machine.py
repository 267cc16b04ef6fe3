"""What this process may use, under the machine's, its container's and its own limits."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# (controller, limit, usage, prefix of the keys in memory.stat) for control groups v2 and v1
_MEMORY_LIMITS = (
    ("", "memory.max", "memory.current", ""),
    ("", "memory.high", "memory.current", ""),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def _control_groups(root: Path, controller: str) -> list[Path]:
    """The folder of each control group that this process is in, ancestors included."""
    paths = {"/"}
    with suppress(OSError):
        paths |= {line.split(":", 2)[2] for line in (root / "proc/self/cgroup").read_text().splitlines()}
    groups = {folder for path in paths for folder in (Path(path), *Path(path).parents)}
    return [root / "sys/fs/cgroup" / controller / group.relative_to("/") for group in groups]


def container_room(root: Path = Path("/")) -> Iterator[int]:
    """The bytes left under each limit. Page cache, active or not, is given up on demand."""
    for controller, limit, usage, prefix in _MEMORY_LIMITS:
        for folder in _control_groups(root, controller):
            with suppress(OSError, ValueError):  # no such group, or its limit is "max"
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield room + sum(int(stat.get(prefix + cache, 0)) for cache in ("active_file", "inactive_file"))


def free_memory() -> int:
    import psutil

    rooms = [psutil.virtual_memory().available, *container_room()]
    if sys.platform == "linux":
        import resource

        limit = resource.getrlimit(resource.RLIMIT_AS)[0]
        if limit != resource.RLIM_INFINITY:
            rooms.append(limit - psutil.Process().memory_info().vms)
    return max(int(min(rooms)), 0)
