"""The compiled core."""

from importlib import import_module
from typing import Any

from bayesmf._native.cores import on_all_places, usable_cores

with on_all_places():
    core: Any = import_module(f"{__name__}._core")
try:
    instruction_set: str = core.instruction_set()
except ValueError as error:
    raise ImportError(str(error)) from None


def thread_count(n_jobs: int | None) -> int:
    """Follow scikit-learn, except that None means every core that this process may use."""
    if n_jobs is None:
        return min(usable_cores(), core.default_threads())
    return min(n_jobs, 1024) if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)
