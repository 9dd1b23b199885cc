"""Dask arrays as input. Nothing imports this package until it is given one."""

from typing import Any

from dask.base import get_scheduler

from bayesmf._dask.local import LocalExecutor
from bayesmf._dask.matrix import DaskMatrix
from bayesmf._executor import Executor


def dask_executor(matrix: DaskMatrix, threads: int, n_jobs: int | None) -> Executor:
    """Return the executor for the current scheduler."""
    get = get_scheduler(collections=[matrix.array])
    client: Any = getattr(get, "__self__", None)
    if not hasattr(client, "scatter"):
        return LocalExecutor(matrix, get, max(1, threads // len(matrix.runs)))
    from bayesmf._dask.cluster import ClusterExecutor

    # A worker runs as many tasks at once as it has threads.
    return ClusterExecutor(matrix, client, 1 if n_jobs is None else threads)
