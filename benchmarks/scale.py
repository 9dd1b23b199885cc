"""Beyond memory and beyond one process: what blocks, workers and checkpoints cost."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bayesmf import Progress, RobustMF
from bayesmf.datasets import Problem, make_low_rank
from benchmarks.footprint import footprint
from benchmarks.harness import Row, Run, at_least, at_most, below, benchmark, exactly, require
from benchmarks.timing import race, ratio_row, take_turns, time_iterations

RANK = 10
STRIKE = ("fit", 4)
CELL_WORK = 100  # weighing a cell, in multiply-adds
# Rows, columns and rank; and blocks. Higher ranks use descent, which has another cost.
WORK_CASES = [(5000, 1000, 10), (20_000, 1000, 10), (5000, 4000, 10), (5000, 1000, 15)]
TRAFFIC_CASES = [(400, 2000, 10, 2), (1600, 2000, 10, 2), (400, 2000, 15, 2), (1600, 2000, 10, 8)]


@contextmanager
def two_workers() -> Iterator[Any]:
    require("distributed", "dask")
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def planted(run: Run) -> Problem:
    return make_low_rank(*run.size((4000, 500), (400, 100)), RANK, missing=0.2, random_state=0)


def error(model: RobustMF, problem: Problem) -> float:
    return float(np.sqrt(np.mean((np.asarray(model.reconstruct()) - problem.truth) ** 2)))


@benchmark
def dask_accuracy(run: Run) -> Iterator[Row]:
    """The default RobustMF on two workers, against the same fit in memory.

    4,000 x 500, rank 10, outliers, 20% missing, in five uneven chunks, one of a single row. The
    error is the root mean square against the truth. The worker gets SIGKILL after iteration 4.
    """
    problem = planted(run)
    expected = RobustMF(random_state=0).fit(problem.X)
    with two_workers() as client:
        import dask.array as da

        n = len(problem.X) // 20
        X = da.from_array(problem.X, chunks=((8 * n, 1, 3 * n - 1, 2 * n, 7 * n), -1))
        killed: list[int] = []

        def kill_a_worker(progress: Progress) -> None:
            if (progress.stage, progress.iteration) == STRIKE:
                busiest = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
                killed.append(client.run(os.getpid)[busiest])
                os.kill(killed[-1], signal.SIGKILL)

        for label, callback in ("Uneven chunks", None), ("A worker killed", kill_a_worker):
            model = RobustMF(random_state=0).fit(X, callback=callback)
            ours, theirs = error(model, problem), error(expected, problem)
            yield Row(f"{label}: rank", model.n_components_, exactly(expected.n_components_))
            note = f"{ours:.5g} over {theirs:.5g}"
            yield Row(f"{label}: error over that in memory", ours / theirs, at_most(1.02), note)
        yield Row("Workers killed", len(killed), exactly(1))


def _fit_until_killed(run: Run, checkpoint: Path) -> None:
    def die(progress: Progress) -> None:
        if (progress.stage, progress.iteration) == STRIKE:
            os.kill(os.getpid(), signal.SIGKILL)

    RobustMF(n_jobs=1, random_state=0, checkpoint=checkpoint).fit(planted(run).X, callback=die)


@benchmark
def checkpoint_rerun(run: Run) -> Iterator[Row]:
    """A process gets SIGKILL after iteration 4, and another goes on from its checkpoint.

    The matrix is that of dask_accuracy, in memory.
    """
    X, seen = planted(run).X, []
    with TemporaryDirectory() as folder:
        path = Path(folder) / "fit.checkpoint"
        process = multiprocessing.get_context("spawn").Process(
            target=_fit_until_killed, args=(run, path)
        )
        process.start()
        process.join()
        rerun = RobustMF(n_jobs=1, random_state=0, checkpoint=path).fit(X, callback=seen.append)
    unbroken = RobustMF(n_jobs=1, random_state=0).fit(X)
    yield Row(
        "Signal that ended the first process",
        -(process.exitcode or 0),
        exactly(signal.SIGKILL.value),
    )
    yield Row("The rerun's first iteration", seen[0].iteration, at_least(2), f"of {rerun.n_iter_}")
    wanted = unbroken.reconstruct()
    difference = np.abs(rerun.reconstruct() - wanted).max() / np.abs(wanted).max()
    yield Row("Largest difference from an unbroken run, relative", difference, at_most(1e-10))


def rows_with_outliers(
    first: int, count: int, n_columns: int, dtype: Any = np.float32
) -> np.ndarray:
    """Rows of one matrix of rank 10: unit noise, and 5% of cells with 20 times as much."""
    components = np.random.default_rng(0).standard_normal((RANK, n_columns), dtype)
    rng = np.random.default_rng(1 + first)
    rows = rng.standard_normal((count, n_columns), dtype)
    rows[rng.random(rows.shape, np.float32) < 0.05] *= 20
    return rows + rng.standard_normal((count, RANK), dtype) @ components


def _fit_file(path: Path) -> str:
    if path.suffix == ".npy":
        X = np.load(path, mmap_mode="r")
    else:
        import h5py

        X = h5py.File(path)["X"]
    began = time.perf_counter()
    model = RobustMF(n_jobs=-1, random_state=0).fit(X)
    seconds = time.perf_counter() - began
    found = f"rank {model.n_components_}, {model.noise_.family}"
    return f"{found}, {model.n_iter_} iterations, {seconds:.0f} s"


@benchmark
def on_disk_memory(run: Run) -> Iterator[Row]:
    """The default RobustMF on a 4 GB file: 1,000,000 x 1,000 float32, rank 10, 5% outliers.

    The process's own memory is the peak of RssAnon, imports included. It leaves out the pages of
    mapped files, which the system takes back when it needs them. The note's peak counts those too.
    """
    require("h5py", "hdf5")
    import h5py

    shape, step = run.size((1_000_000, 1000), (40_000, 100)), 10_000
    for label, name in ("Memory-mapped .npy", "X.npy"), ("HDF5", "X.h5"):
        with TemporaryDirectory() as folder:
            path = Path(folder) / name
            if path.suffix == ".npy":
                array = np.lib.format.open_memmap(path, "w+", np.float32, shape)
            else:
                array = h5py.File(path, "w").create_dataset("X", shape, np.float32)
            for first in range(0, shape[0], step):
                array[first : first + step] = rows_with_outliers(first, step, shape[1])
            del array  # which closes the file
            used = footprint(_fit_file, path)
        yield Row(f"{label}: own memory, MB", used.own, below(1000), f"{used.result}; {used}")


def in_chunks(shape: tuple[int, int], count: int) -> Any:
    import dask
    import dask.array as da

    rows, make = shape[0] // count, dask.delayed(rows_with_outliers)
    parts = (make(b * rows, rows, shape[1], np.float64) for b in range(count))
    return da.concatenate([da.from_delayed(part, (rows, shape[1]), np.float64) for part in parts])


@benchmark
def dask_overhead(run: Run) -> Iterator[Row]:
    """Two one-thread workers against two threads in one process, the scheduler included.

    RobustMF(10, noise="gaussian_mixture") on 200,000 x 1,000 float64 in 8 chunks, which the workers
    hold beforehand. Median of three turns, each the median of its iterations.
    """
    shape, turns = run.size((200_000, 1000), (4000, 100)), run.size(3, 1)

    with two_workers() as client, threadpool_limits(2):
        chunks = client.persist(in_chunks(shape, 8))
        inputs = {"workers": chunks, "threads": chunks.compute()}

        def both(measure: Callable[[RobustMF, Any], Any]) -> dict[str, Callable[[], Any]]:
            model = partial(RobustMF, RANK, noise="gaussian_mixture", random_state=0)
            return {name: lambda X=X: measure(model(), X) for name, X in inputs.items()}

        workers, threads = take_turns(both(time_iterations), turns).values()
        yield Row("Seconds for an iteration on two threads", threads.median, at_least(1))
        yield ratio_row("An iteration", workers, threads, at_most(1.3))
        workers, threads = race(both(RobustMF.fit), turns).values()
        yield ratio_row("A whole fit", workers, threads, at_most(1.3))


def _loopback_bytes() -> int:
    import psutil

    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _for_each_iteration(meter: Callable[[], float], X: Any, rank: int) -> float:
    """Return the median by which a meter rises in an iteration."""
    readings: list[float] = []

    def record(progress: Progress) -> bool:
        if progress.stage == "fit":
            readings.append(meter())
        return len(readings) > 5

    model = RobustMF(rank, noise="gaussian_mixture", tol=0, n_jobs=1, random_state=0)
    model.fit(X, callback=record)
    return float(np.median(np.diff(readings)))


@benchmark
def cost_model(run: Run) -> Iterator[Row]:
    """An iteration under a Gaussian mixture, against the model in docs/scale.md.

    Work is over the processor time of one thread, in float64. Traffic is all that crosses the
    loopback interface, with two workers, so the machine must be otherwise quiet. Its target
    is the model's bound, and 5% for Dask's own messages.
    """
    shrink = run.size(1, 10)
    for rows, columns, rank in WORK_CASES:
        X = make_low_rank(rows // shrink, columns // shrink, rank, random_state=0).X
        work = X.size * (2 * rank * (rank + 1) + 3 * rank + CELL_WORK)
        seconds = _for_each_iteration(time.process_time, X, rank)
        label = f"{len(X):,} x {X.shape[1]:,}, rank {rank}: work, 1e9 a second"
        yield Row(label, work / seconds / 1e9, note=f"{seconds:.3g} s")
    with two_workers():
        import dask.array as da

        for rows, columns, rank, blocks in TRAFFIC_CASES:
            X = make_low_rank(rows, columns // shrink, rank, random_state=0).X
            size = 8 * X.shape[1] * (rank + rank * (rank + 1) // 2)
            chunks = da.from_array(X, chunks=(rows // blocks, -1))
            sent = _for_each_iteration(_loopback_bytes, chunks, rank)
            label = f"{rows:,} x {X.shape[1]:,}, rank {rank}, {blocks} blocks: traffic over S"
            yield Row(label, sent / size, at_most(1.05 * (2 + 2 + blocks)), f"{sent / 1e6:.2f} MB")
