"""Memory budgets: what the user allows, and what the process may really use."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from pathlib import Path

MB = 10**6
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_SHARE_OF_FREE = 0.7
_ALWAYS_THERE = 64 * MB  # jobs this small are not worth asking the system about
# (mount, limit, usage, reclaimable cache in memory.stat) for control groups v2 and v1
_CONTROL_GROUPS = (
    ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def parse_size(size: float | str | None) -> int | None:
    """Bytes from a number, or from text such as "600MB" or "2 GiB"."""
    if size is None:
        return None
    value: float = -1
    if isinstance(size, Real) and not isinstance(size, bool):
        value = float(size)
    elif found := re.fullmatch(r"(\d+\.?\d*(?:e\d+)?|\.\d+) *([kmgt]?)(i?)b?", str(size).strip().lower()):
        value = float(found[1]) * (1024 if found[3] else 1000) ** _UNITS[found[2]]
    if not 1 <= value < float("inf"):
        raise ValueError(f"max_memory must be a positive number of bytes or a size such as '2GB', not {size!r}")
    return int(value)


def format_size(size: float) -> str:
    """Rounded up, so that the figure can be passed back as `max_memory`."""
    return f"{-(-size // MB):.0f}MB" if size < 10_000 * MB else f"{-(-size // (1000 * MB)):.0f}GB"


def container_room(root: Path = Path("/")) -> Iterator[int]:
    """The bytes left under each control group that this process is in, ancestors included."""
    own = {"/"}
    with suppress(OSError):
        own |= {line.split(":", 2)[2] for line in (root / "proc/self/cgroup").read_text().splitlines()}
    for group in {folder for path in own for folder in (Path(path), *Path(path).parents)}:
        for mount, limit, usage, cache in _CONTROL_GROUPS:
            folder = root / mount / group.relative_to("/")
            with suppress(OSError, ValueError):  # no such group, or its limit is "max"
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield room + int(stat.get(cache, 0))


def free_memory() -> int:
    """What this process can still allocate, under the machine's, its container's and its own limits."""
    import psutil

    rooms = [psutil.virtual_memory().available, *container_room()]
    if sys.platform == "linux":
        import resource

        limit = resource.getrlimit(resource.RLIMIT_AS)[0]
        if limit != resource.RLIM_INFINITY:
            rooms.append(limit - psutil.Process().memory_info().vms)
    return max(int(min(rooms)), 0)


def budget(max_memory: int | None, least: int, most: int, job: str) -> int:
    """The bytes for a job that needs `least` and has no use for more than `most`; refuse if they are not there."""
    if max_memory is None and most <= _ALWAYS_THERE:
        return _ALWAYS_THERE
    if max_memory is not None and least > max_memory:
        raise ValueError(f"{job} needs at least {format_size(least)} of memory, but max_memory is {max_memory:,} bytes")
    free = free_memory()
    if least > free:
        raise ValueError(
            f"{job} needs at least {format_size(least)} of memory, but the limit is the free {format_size(free)}"
        )
    return max(least, min(int(_SHARE_OF_FREE * free), max_memory or free))
