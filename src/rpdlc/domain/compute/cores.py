"""The number of CPU cores available to this process."""

import contextlib
import math
import os
from functools import cache
from pathlib import Path

_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
"""Lists the process's cgroups, as lines of `hierarchy:controllers:path`."""
_CGROUP_ROOT = Path("/sys/fs/cgroup")
"""The mount point of the cgroup file system."""


def get_core_count() -> int:
    """Return the size of the CPU affinity mask, or the cgroup CPU quota if that is smaller."""
    has_affinity = hasattr(os, "sched_getaffinity")
    core_count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min([core_count, *_read_cpu_quotas(_CGROUP_MEMBERSHIP_FILE, _CGROUP_ROOT)])


@cache
def _read_cpu_quotas(membership_file: Path, cgroup_root: Path) -> list[int]:
    """Return the CPU quotas of the process's cgroups and their ancestors, in cores, rounded up."""
    try:
        lines = membership_file.read_text(errors="replace").splitlines()
    except OSError:
        return []
    quotas = []
    for line in lines:
        if line.count(":") < 2:
            continue
        _, controllers, cgroup_name = line.split(":", 2)
        if not controllers:  # cgroup v2
            root, file_names = cgroup_root, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, file_names = cgroup_root / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # In a container, the cgroup may be mounted as the root but listed by its path on the host.
        cgroup_path = Path(cgroup_name.lstrip("/"))
        for directory in (cgroup_path, *cgroup_path.parents):
            # Without a quota, the value is "max" or -1, or the file does not exist.
            with contextlib.suppress(OSError, ValueError):
                contents = [(root / directory / name).read_text() for name in file_names]
                quota, period = map(int, " ".join(contents).split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas
