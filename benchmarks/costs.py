"""What a run costs in the places where it could cost far more: sparse files, and shared cores."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from bayesmf.datasets import make_low_rank
from benchmarks.harness import Row, Run, Skipped, at_least, at_most, benchmark
from benchmarks.timing import Timing, ratio_row, take_turns, timed

# Prints when it is ready, waits for a line, and prints the seconds that a fit takes.
_FIT_ON_CUE = """
import os, sys, time
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
import numpy, bayesmf
X = numpy.load(sys.argv[1])
model = bayesmf.RobustMF(n_jobs=int(sys.argv[2]) or None, random_state=0)
print(flush=True)
input()
began = time.perf_counter()
model.fit(X)
print(time.perf_counter() - began)
"""


def fit_file(path: Path, flags: Sequence[str]) -> Timing:
    command = [sys.executable, "-m", "bayesmf", "fit", path, "-o", path.with_suffix(""), *flags]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))


@benchmark
def sparse_command_line(run: Run) -> Iterator[Row]:
    """All of `bayesmf fit` on one thread, its tables and report included, on n x n with 10 stored
    cells in each row. A row's cells lie among the columns of its group, of which there are five.
    """
    sizes = run.size((50_000, 5000), quick=(5000, 500))
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for n in sizes:
            rows = np.repeat(np.arange(n), 10)
            columns = 5 * rng.integers(n // 5, size=rows.size) + rows % 5
            X = sparse.csr_array((1 + rng.poisson(2.0, rows.size), (rows, columns)), (n, n), float)
            sparse.save_npz(Path(folder, f"{n}.npz"), X)
        for options in "", "--noise gaussian --scale global", "--unstored missing --center both":
            flags = ["--force", "--threads", "1", *options.split()]
            fits = {str(n): partial(fit_file, Path(folder, f"{n}.npz"), flags) for n in sizes}
            label = "n = {:,} over {:,}, ".format(*sizes) + (options or "no options")
            yield ratio_row(label, *take_turns(fits, 1).values(), at_most(12))


def fit_at_once(path: Path, processes: int, threads: int) -> Timing:
    """Time the slowest of several fits that start together. 0 threads means the default."""
    command = [sys.executable, "-c", _FIT_ON_CUE, str(path), str(threads)]
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_"))}
    pipe = subprocess.PIPE
    fits = [
        subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True)
        for _ in range(processes)
    ]
    for fit in fits:
        fit.stdout.readline()
    for fit in fits:
        print(file=fit.stdin, flush=True)
    return Timing([max(float(fit.communicate()[0]) for fit in fits)])


@benchmark
def shared_cores(run: Run) -> Iterator[Row]:
    """The default `RobustMF` on a tall and a wide matrix of rank 10 with outliers, in processes
    that are all confined to the same two cores. The machine must be otherwise idle.
    """
    if not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2:
        raise Skipped("needs Linux and two cores")
    for shape in run.size([(6000, 1000), (300, 20_000)], quick=[(1000, 300)]):
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder, "X.npy"), make_low_rank(*shape, 10, random_state=0).X)
            settings = {"shared": (2, 0), "apart": (2, 1), "one": (1, 1), "two": (1, 2)}
            fits = {name: partial(fit_at_once, path, *pair) for name, pair in settings.items()}
            times = take_turns(fits, run.size(5, quick=1))
        size = "{} x {}".format(*shape)
        label = f"{size}, two processes: default threads over one thread each"
        yield ratio_row(label, times["shared"], times["apart"], at_most(1.15))
        label = f"{size}, one process: the speed of two threads over one"
        yield ratio_row(label, times["one"], times["two"], at_least(1.7))
