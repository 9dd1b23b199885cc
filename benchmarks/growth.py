"""How time and memory grow with the matrix. Each fit reads its input in a fresh process."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from bayesmf.datasets import make_low_rank, make_sparse
from benchmarks.footprint import Footprint, footprint
from benchmarks.harness import Row, Run, at_most, below, benchmark
from benchmarks.models import bayesian_nmf, robust_mf
from benchmarks.timing import Timing, ratio_row, time_iterations


def fit_to_max_iter(model: Any, X: Any) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(X)


def fit_briefly(model: Any, X: Any) -> Timing:
    return Timing(time_iterations(model, X, iterations=5).seconds)


def load_and_fit(fit: Callable[[Any, Any], Any], model: Any, path: Path) -> Any:
    return fit(model, np.load(path) if path.suffix == ".npy" else sparse.load_npz(path))


def measure(fit: Callable[[Any, Any], Any], model: Any, X: Any) -> Footprint:
    with tempfile.TemporaryDirectory() as folder:
        if sparse.issparse(X):
            sparse.save_npz(path := Path(folder, "X.npz"), X, compressed=False)
        else:
            np.save(path := Path(folder, "X.npy"), X)
        return footprint(load_and_fit, fit, model, path)


@benchmark
def large_dense(run: Run) -> Iterator[Row]:
    """20,000 x 2000 with outliers at a fixed rank of 10, with `noise="gaussian_mixture"` for five
    iterations and with the automatic noise for three. Memory is the peak above that of Python and
    its imports, and includes the input.
    """
    rows, columns = run.size((20_000, 2000), quick=(4000, 400))
    X = make_low_rank(rows, columns, random_state=0).X
    mixture = robust_mf(10, noise="gaussian_mixture")
    large, small = (measure(fit_briefly, mixture, part) for part in (X, X[: rows // 10]))
    automatic = measure(fit_to_max_iter, robust_mf(10, max_iter=3), X)
    for name, memory in (("Gaussian mixture", large), ("automatic noise", automatic)):
        ratio = memory.growth / (X.nbytes / 1e6)
        yield Row(f"Memory over the input's, {name}", ratio, at_most(1.5), str(memory))
    label = "An iteration over one on a tenth of the rows"
    yield ratio_row(label, large.result, small.result, at_most(12))


@benchmark
def large_sparse(run: Run) -> Iterator[Row]:
    """Peak memory in MB of the whole process, for ten iterations at rank 20 on 100,000 x 20,000
    with 0.1% of cells stored, under Gaussian noise.
    """
    shape, density = run.size(((100_000, 20_000), 0.001), quick=((3000, 1000), 0.03))
    for unstored in ("zero", "missing"):
        X = make_sparse(*shape, density=density, unstored=unstored, random_state=0).X
        for build in (bayesian_nmf, robust_mf):
            model = build(20, noise="gaussian", unstored=unstored, max_iter=10)
            memory = measure(fit_to_max_iter, model, X)
            label = f'`{type(model).__name__}`, `unstored="{unstored}"`'
            yield Row(label, memory.peak, below(1000), f"{X.nnz:,} cells stored")


@benchmark
def tenfold(run: Run) -> Iterator[Row]:
    """Ten times the rows or the columns of 2000 x 1000, with `noise="gaussian_mixture"`, and ten
    times the stored cells of 10,000 x 5000 with 1% observed, all at rank 10. Time is the median and
    range of five iterations. Memory is the peak above the imports', and includes the input.
    """
    rows, columns = run.size((2000, 1000), quick=(200, 100))
    mixture = robust_mf(10, noise="gaussian_mixture")
    gaussian = robust_mf(10, noise="gaussian", unstored="missing")

    def dense(*shape: int) -> Footprint:
        return measure(fit_briefly, mixture, make_low_rank(*shape, random_state=0).X)

    def stored(density: float) -> Footprint:
        problem = make_sparse(
            5 * rows, 5 * columns, 10, density=density, unstored="missing", random_state=0
        )
        return measure(fit_briefly, gaussian, problem.X)

    base = dense(rows, columns)
    for name, small, large in (
        ("Rows", base, dense(10 * rows, columns)),
        ("Columns", base, dense(rows, 10 * columns)),
        ("Stored cells", stored(0.01), stored(0.1)),
    ):
        yield ratio_row(f"{name}: time of an iteration", large.result, small.result, at_most(12))
        note = f"{large.growth:.0f} MB over {small.growth:.0f} MB"
        yield Row(f"{name}: memory", large.growth / small.growth, at_most(12), note)
