"""``--scheduler`` and ``--workers``: fitting on a Dask cluster."""

import asyncio
import logging
import math
import uuid
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from operator import getitem
from typing import Any

import numpy as np
from joblib import cpu_count

from .._sources.disk import block_length
from ..io._on_disk import OnDisk
from ..io._resources import import_extra
from .console import Console

_SECONDS_TO_CONNECT = 10


def _require_answer(distributed: Any, address: str) -> None:
    """A Client's own timeout does not cover a port that accepts, and then says nothing."""

    async def greet() -> None:
        security = distributed.Security().get_connection_args("client")
        connection = await distributed.comm.connect(address, **security)
        await connection.close()

    try:
        asyncio.run(asyncio.wait_for(greet(), _SECONDS_TO_CONNECT))
    except (OSError, asyncio.TimeoutError, MemoryError) as error:  # MemoryError: not Dask
        raise ValueError(
            f"No Dask scheduler answers at {address}. Check the address and the port, or start a "
            "cluster on this machine with --workers N."
        ) from error


@contextmanager
def connected(arguments: Namespace, console: Console) -> Iterator[Any]:
    """The client of the cluster that the flags ask for, or None."""
    if arguments.scheduler is None and arguments.workers is None:
        yield None
        return
    distributed = import_extra("distributed", "dask", "Fitting on a cluster")
    if arguments.scheduler:
        _require_answer(distributed, arguments.scheduler)
    with ExitStack() as stack:
        address = arguments.scheduler or stack.enter_context(
            distributed.LocalCluster(
                n_workers=arguments.workers,
                # Either a worker runs a task on each of its cores, or one with --threads threads.
                threads_per_worker=1
                if arguments.n_jobs
                else max(1, cpu_count() // arguments.workers),
                host="127.0.0.1",
                dashboard_address=None,
                # Even without a dashboard there is an HTTP port, and its default may be taken.
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.ERROR,
            )
        )
        client = stack.enter_context(distributed.Client(address))
        if not client.nthreads():
            console.say("The cluster has no workers yet. Waiting for one")
            client.wait_for_workers(1)
        yield client


def spread(values: Any, client: Any) -> Any:
    """The values as a Dask array with equally many blocks for each thread of the cluster.

    Workers read a matrix on disk for themselves. One in memory is sent through the scheduler, which
    can then send it again if a worker is lost.
    """
    import dask.array as da

    n_rows, n_columns = values.shape
    on_disk, threads = isinstance(values, OnDisk), max(1, sum(client.nthreads().values()))
    length = values.block_length if on_disk else block_length(values.size / n_rows)
    count = min(n_rows, threads * math.ceil(n_rows / length / threads))
    runs = [slice(*pair) for pair in pairwise(n_rows * b // count for b in range(count + 1))]
    name = f"bayesmf-read-{uuid.uuid4().hex}"
    graph = {
        (name, b, 0): (getitem, values, run) if on_disk else values[run]
        for b, run in enumerate(runs)
    }
    warnings.filterwarnings("ignore", "Sending large graph")
    chunks = tuple(run.stop - run.start for run in runs), (n_columns,)
    # The blocks are dense or CSR, and in either case need no converting.
    return da.Array(graph, name, chunks, meta=np.empty((0, 0), values.dtype))
