"""The memory limit of this process."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from resample_kit.exceptions import InputError

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
DEFAULT_PHYSICAL_MEMORY = 64 * 2**30  # bytes, on a platform without `os.sysconf`


def get_memory_limit() -> int:
    """Return the physical memory in bytes, or the limit of this process's cgroup if lower."""
    limits = [_get_physical_memory()]
    for limit_file in _iter_limit_files():
        # No limit is "max" in cgroup v2, and a value near 2**63 in v1.
        with suppress(OSError, ValueError):
            limits.append(int(limit_file.read_bytes()))
    return min(limits)


def check_table_memory(required_bytes: int, path: Path) -> None:
    """Raise `InputError` if the table in `path`, of at least `required_bytes`, cannot be loaded."""
    check_memory(
        required_bytes,
        f"Loading all of {path}",
        "The commands tune, predict and evaluate read a larger file in batches. Others need the "
        "whole table: use a sample of the rows, or fewer columns.",
    )


def check_memory(
    required_bytes: int, operation: str, remedy: str = "Use a sample of the rows, or fewer columns."
) -> None:
    """Raise `InputError` if `required_bytes` exceeds the memory limit."""
    if required_bytes <= (limit := get_memory_limit()):
        return
    limit_owner = "container" if limit < _get_physical_memory() else "machine"
    raise InputError(
        f"{operation} requires at least {required_bytes / 2**30:.2f} GiB of memory, but this "
        f"{limit_owner} has {limit / 2**30:.2f} GiB. {remedy}"
    )


def _get_physical_memory() -> int:
    if not hasattr(os, "sysconf"):
        return DEFAULT_PHYSICAL_MEMORY
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _iter_limit_files() -> Iterator[Path]:
    """Yield the possible memory limit files of this process's cgroup and of its ancestors."""
    try:
        memberships = os.fsdecode(CGROUP_MEMBERSHIP_FILE.read_bytes()).splitlines()
    except OSError:  # not Linux
        return
    for membership in memberships:  # "hierarchy-id:controllers:path"
        controllers, _, cgroup_path = membership.partition(":")[2].partition(":")
        if not controllers:  # cgroup v2
            mount_point, file_name = CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):  # cgroup v1
            mount_point, file_name = CGROUP_ROOT / "memory", "memory.limit_in_bytes"
        else:
            continue
        # An ancestor's limit applies too. A container usually mounts its own cgroup as the root,
        # and then only the last of these files exists.
        cgroup = PurePosixPath(cgroup_path.lstrip("/"))
        for directory in (cgroup, *cgroup.parents):
            yield mount_point / directory / file_name
