"""Passes on a cluster, where the blocks and their row posteriors stay on the workers.

Each pass depends on the one before, so to recover from a lost worker Dask would have to keep every
task of the fit. We avoid that by scattering each pass's message: once scattered data is dropped,
Dask forgets the tasks that used it. The client keeps the messages instead, in a temporary file,
and replays them on the blocks whose posteriors were lost.
"""

from __future__ import annotations

import pkgutil
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from distributed import Client, Future, KilledWorker, wait

from bayesmf._native.records import Factor, Record
from bayesmf._sources.dask.lazy import lazy_scores, outline
from bayesmf._sources.dask.tasks import ChunkReader, PassMessage, pass_graph, placeholders
from bayesmf._sources.protocol import Source
from bayesmf._sources.spool import Spool
from bayesmf._version import __version__

T = TypeVar("T")

_MOST_ATTEMPTS = 8  # of one pass
_SECONDS_WITHOUT_WORKERS = 600


@dataclass(frozen=True)
class _Rows:
    step: int  # the place in the history
    futures: dict[int, Future]  # by block


@dataclass(frozen=True)
class _Step:
    """How some row posteriors arose: from earlier ones by a pass, or from a checkpoint."""

    entry: int  # in the log, of the message or of the first block's record
    inputs: tuple[int | None, ...] = ()  # the steps of the rows and the surrogate


def _require_same_release(client: Client) -> None:
    answers = client.run(pkgutil.resolve_name, "bayesmf:__version__", on_error="return")
    for worker, answer in answers.items():
        if isinstance(answer, str | ImportError) and answer != __version__:
            raise ValueError(
                f"The worker {worker} does not have bayesmf {__version__} ({answer}). Install that "
                "release on the scheduler and on every worker."
            )


class ClusterExecutor:
    """Keeps row posteriors as futures, with the history from which to compute them again."""

    def __init__(
        self, matrix: Source, chunks: list[Any], read: ChunkReader, client: Client, threads: int
    ) -> None:
        self._client, self._read, self._threads = client, read, threads
        self.shape, self.runs = matrix.shape, matrix.runs
        self.single_precision = matrix.dtype == np.float32
        self._blocks = range(len(self.runs))
        self._history: list[_Step] = []
        self._log = Spool()
        _require_same_release(client)
        self._chunks = client.compute(chunks)
        # Every block is placed before any pass, by the load of the workers alone.
        wait(self._chunks)
        self.implicit_zeros = self._surviving(
            lambda: client.submit(self._read.implicit_zeros, self._chunks[0], pure=False).result()
        )
        # The scheduler keeps a record of every group of tasks that it has seen. While these are
        # held, each pass joins the same groups.
        graph = placeholders(uuid.uuid4().hex)
        self._placeholders = [
            *client.get(graph, list(graph), sync=False),
            self._surviving(lambda: self._send(PassMessage({}, self._read, threads))),
        ]

    def run(self, message: Record, rows: Any, surrogate: Any) -> tuple[Record, Any]:
        inputs = rows, surrogate
        statistics, futures = self._surviving(
            lambda: self._pass(message, self._blocks, [i and i.futures for i in inputs]), *inputs
        )
        if not futures:
            return statistics, None
        self._history.append(_Step(len(self._log), tuple(i and i.step for i in inputs)))
        self._log.append(message)
        return statistics, _Rows(len(self._history) - 1, futures)

    def records(self, rows: _Rows) -> Iterator[Record]:
        for b in self._blocks:
            yield self._surviving(lambda b=b: rows.futures[b].result(), rows)  # type: ignore[misc]

    def rows_from(self, records: Iterable[Record]) -> _Rows:
        self._history.append(_Step(len(self._log)))
        for record in records:
            self._log.append(record)
        return _Rows(len(self._history) - 1, {})  # sent when first needed, as if lost

    def scores(self, rows: _Rows) -> Factor:
        def futures() -> list[Future]:
            return [rows.futures[b] for b in self._blocks]

        outlines = self._surviving(
            lambda: self._client.gather(self._client.map(outline, futures(), pure=False)), rows
        )
        return lazy_scores(futures(), outlines, self.runs)

    def _send(self, item: Any) -> Future:
        try:
            return self._client.scatter([item], hash=False, timeout=_SECONDS_WITHOUT_WORKERS)[0]
        except TimeoutError:
            raise RuntimeError("The cluster has no worker that can take work.") from None
        except OSError as error:  # the worker that was to get it has just died
            raise CancelledError from error

    def _pass(
        self, message: Record, blocks: Sequence[int], inputs: list[Any]
    ) -> tuple[Record, dict[int, Future]]:
        """Run a pass on these blocks. `inputs` has the futures of the rows and the surrogate."""
        shared = self._send(PassMessage(message, self._read, self._threads))
        arguments = (
            (self._chunks[b], self.runs[b].start, *(held and held[b] for held in inputs))
            for b in blocks
        )
        graph, total, rows = pass_graph(uuid.uuid4().hex, shared, arguments)
        wanted = [total, *rows] if message["makes_rows"] else [total]
        statistics, *futures = self._client.get(graph, wanted, sync=False)
        found = statistics.result()
        wait(futures)  # before the message is dropped
        return found, dict(zip(blocks, futures, strict=False))

    def _surviving(self, attempt: Callable[[], T], *needed: _Rows | None) -> T:
        """Call `attempt`. If a worker is lost, restore its row posteriors and call it again."""
        failures = 0
        while True:
            try:
                for rows in filter(None, needed):
                    if failures or not rows.futures:
                        self._restore(rows)
                return attempt()
            except KilledWorker as error:
                raise RuntimeError(
                    "Several workers died on the same block, most likely for lack of memory. Use "
                    "smaller chunks, or fewer workers with more memory each."
                ) from error
            except CancelledError as error:
                failures += 1
                if failures == _MOST_ATTEMPTS or self._client.status != "running":
                    raise RuntimeError(
                        "The cluster lost its scheduler, or data that it cannot compute again. "
                        "Look in its logs for workers that ran out of memory, and use a checkpoint "
                        "to keep the work done."
                    ) from error
                # A future holds its error, whose frames would hold the future and all the rows.
                traceback.clear_frames(error.__traceback__)

    def _restore(self, rows: _Rows) -> None:
        kept = {b: future for b, future in rows.futures.items() if future.status == "finished"}
        # The scheduler may know of losses that it has not yet told this client.
        holders = self._client.who_has(list(kept.values())) if kept else {}
        lost = [b for b in self._blocks if b not in kept or not holders.get(kept[b].key)]
        if lost:
            rows.futures.update(self._replay(rows.step, lost))

    def _replay(self, last: int, blocks: list[int]) -> dict[int, Future]:
        """Make the rows of a step again for these blocks, exactly as they were."""
        last_use = {last: last + 1}
        for step in range(last, -1, -1):
            for source in self._history[step].inputs if step in last_use else ():
                if source is not None:
                    last_use.setdefault(source, step)
        made: dict[int | None, dict[int, Future]] = {}
        for step in sorted(last_use):
            entry, inputs = self._history[step].entry, self._history[step].inputs
            if inputs:
                _, futures = self._pass(self._log[entry], blocks, [made.get(s) for s in inputs])
            else:
                futures = {b: self._send(self._log[entry + b]) for b in blocks}
            made = {s: held for s, held in made.items() if s is not None and last_use[s] > step}
            made[step] = futures
        return made[last]
