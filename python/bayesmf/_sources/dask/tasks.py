"""The graph of one pass, for any scheduler."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np

from bayesmf._native import core, thread_count
from bayesmf._native.records import Record
from bayesmf._sources.memory import Table, as_table
from bayesmf._sources.sides import Sides

Key = tuple[Any, ...]

_FAN_IN = 8


@dataclass(frozen=True)
class ChunkReader:
    """Converts a chunk to a Table, in whichever process holds the chunk."""

    dtype: np.dtype[Any]
    unstored: str

    def __call__(self, chunk: Any) -> Table:
        if isinstance(chunk, Table):  # it has been joined to its side data
            return chunk
        if hasattr(chunk, "to_scipy_sparse"):  # of the package `sparse`
            chunk = chunk.to_scipy_sparse()
        table = as_table(chunk, self.unstored)
        # An array's chunks need not have the type that it declares.
        return table if table.dtype == self.dtype else self(table.values.astype(self.dtype))

    def joined(self, chunk: Any, *sides: Any) -> Table:
        return self(chunk).with_sides(Sides(*sides))

    def values(self, chunk: Any) -> Any:
        return self(chunk).values

    def implicit_zeros(self, chunk: Any) -> bool:
        return self(chunk).implicit_zeros


@dataclass(frozen=True, repr=False, eq=False)
class PassMessage:
    """All that the blocks of one pass have in common."""

    record: Record  # the core's Pass
    read: ChunkReader
    threads: int


def task_threads(n_jobs: int | None, blocks: int) -> int:
    """Return the threads for the calling task: by default, its share of those where it runs."""
    if n_jobs is not None:
        return thread_count(n_jobs)
    with suppress(KeyError, ValueError):  # not on a cluster
        worker = sys.modules["distributed"].get_worker()
        return max(1, min(thread_count(None), worker.state.nthreads) // blocks)
    return max(1, thread_count(None) // blocks)


def pass_graph(
    label: str, shared: Any, blocks: Iterable[tuple[Any, ...]]
) -> tuple[dict[Key, Any], Key, list[Key]]:
    """Return a graph, the key of the summed statistics, and those of the new rows.

    Each block is (chunk, first row, rows, surrogate). `label` is unique to this pass. The shape of
    the tree of sums, and so the rounding, depends on the number of blocks alone.
    """
    graph: dict[Key, Any] = {}

    def task(kind: str, *call: Any) -> Key:
        key = f"bayesmf_{kind}", label, len(graph)
        graph[key] = call
        return key

    outcomes = [task("block", _run_block, shared, *block) for block in blocks]
    rows = [task("rows", getitem, outcome, 1) for outcome in outcomes]
    sums = [task("statistics", getitem, outcome, 0) for outcome in outcomes]
    while len(sums) > 1:
        firsts = range(0, len(sums), _FAN_IN)
        sums = [task("sum", _sum, *sums[first : first + _FAN_IN]) for first in firsts]
    return graph, sums[0], rows


def placeholders(label: str) -> dict[Key, Any]:
    """Return a graph with one trivial task of each kind."""
    return {(f"bayesmf_{kind}", label): (int,) for kind in ("block", "rows", "statistics", "sum")}


def _run_block(
    shared: PassMessage, chunk: Any, first_row: int, rows: Record | None, surrogate: Record | None
) -> tuple[Record, Record | None]:
    cells = shared.read(chunk).for_core()
    return core.run_block(cells, first_row, shared.record, rows, surrogate, shared.threads)


def _sum(*parts: Record) -> Record:
    return core.add_statistics(parts)
