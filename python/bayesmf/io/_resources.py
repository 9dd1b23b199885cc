"""Check that the memory and the optional packages that a file needs are there."""

import importlib
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import psutil

# psutil reports the machine's memory, also inside a container.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """Bytes that this process may use: the machine's, or less under a container or a ulimit."""
    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(name).read_text()))
    return min(limit for limit in limits if limit > 0)


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.1f} MB"


def require_memory(n_bytes: float, what: str) -> None:
    """Refuse, before allocating anything, work that cannot fit."""
    limit = memory_limit()
    if n_bytes > limit:
        raise MemoryError(
            f"{what} needs about {_size(n_bytes)} of memory, and there is {_size(limit)}. "
            "Use fewer rows or columns, or a machine with more memory."
        )


def require_dense(shape: tuple[int, ...], bytes_per_cell: int = 8) -> None:
    """Refuse a dense matrix that cannot fit."""
    require_memory(float(shape[0]) * shape[1] * bytes_per_cell, f"A {shape[0]} x {shape[1]} matrix")


def require_sparse(shape: tuple[int, ...], n_stored: int) -> None:
    """Refuse a sparse matrix that cannot fit, with the copy that changing its format makes."""
    require_memory(
        28.0 * n_stored + 8.0 * sum(shape),
        f"A {shape[0]} x {shape[1]} matrix with {n_stored:,} stored cells",
    )


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the package {module}, from bayesmf's '{extra}' extra. "
            f"Install it with: pip install {module}"
        ) from error
