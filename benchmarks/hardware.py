"""How much of the machine a fit uses: its matrix units, its cores and its narrower floats."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from bayesmf.datasets import make_low_rank, make_nonnegative
from benchmarks.harness import Row, Run, Skipped, at_least, at_most, benchmark
from benchmarks.models import Matrix, bayesian_nmf, describe_fit, relative_error, robust_mf
from benchmarks.timing import Timing, race, ratio_row, take_turns, time_iterations


def bare_products(X: Matrix, rank: int, weighted: bool) -> Callable[[], Timing]:
    """Return a timer of NumPy's products, into arrays that exist, of one iteration's shapes."""
    packed = rank * (rank + 1) // 2
    rng = np.random.default_rng(0)

    def factors(width: int) -> tuple[Matrix, Matrix]:
        return rng.random((X.shape[0], width)), rng.random((X.shape[1], width))

    products = []
    # The right-hand sides, then the Gram matrices, of the rows and of the columns.
    for width in (rank, packed) if weighted else (rank,):
        left, right = factors(width)
        products += [(X, right, np.empty_like(left)), (X.T, left, np.empty_like(right))]
    # Each cell's mean and variance.
    for width in (rank, 2 * packed) if weighted else ():
        left, right = factors(width)
        products.append((left, right.T, np.empty_like(X)))

    def multiply() -> None:
        for left, right, result in products:
            np.matmul(left, right, out=result)

    return lambda: race({"products": multiply}, 5)["products"]


@benchmark
def iteration_cost(run: Run) -> Iterator[Row]:
    """One iteration on 2000 x 1000 at rank R = 20, over NumPy's time for the matrix products that
    it needs; medians and ranges of 3 turns. Gaussian noise needs X V and X' U. With
    P = R (R + 1) / 2, a mixture needs products of width R for the cells' means, 2 P for their
    variances, and P + R each for the rows' and the columns' normal equations.
    """
    shape = run.size((2000, 1000), quick=(300, 150))
    for family, noise in (("gaussian", "gaussian"), ("gaussian_mixture", "outliers")):
        X = make_low_rank(*shape, 20, noise=noise, random_state=0).X
        weighted = family != "gaussian"
        model = robust_mf(20, noise=family, **({"n_noise_components": 2} if weighted else {}))
        measures: dict[str, Callable[[], Timing]] = {
            "iteration": partial(time_iterations, model, X),
            "products": bare_products(X, 20, weighted),
        }
        iteration, products = take_turns(measures, run.size(3, quick=1)).values()
        label = f"{family}, noise components: {len(model.noise_.weights)}"
        yield ratio_row(label, iteration, products, at_most(2))


def fit_on_threads(X: Matrix, threads: int) -> Any:
    with threadpool_limits(threads):
        return robust_mf(noise="gaussian_mixture", n_jobs=threads).fit(X)


@benchmark
def two_threads(run: Run) -> Iterator[Row]:
    """The speed of a whole `RobustMF(noise="gaussian_mixture")` fit on two threads over one, at a
    planted rank of 10 with outliers; medians and ranges of 3 turns. Run it on an idle machine.
    """
    if cpu_count() < 2:
        raise Skipped("needs two cores")
    for rows, columns in run.size([(6000, 800), (400, 12_000)], quick=[(1000, 200), (100, 2000)]):
        X = make_low_rank(rows, columns, random_state=0).X
        fits = {str(threads): partial(fit_on_threads, X, threads) for threads in (1, 2)}
        one, two = race(fits, run.size(3, quick=1)).values()
        yield ratio_row(f"{rows} x {columns}", one, two, at_least(1.8))
    X = run.load("highway")["X"][run.size(np.s_[:, :], quick=np.s_[::10, ::40])].astype(float)
    fits = {str(threads): partial(robust_mf(n_jobs=threads).fit, X) for threads in (1, 2)}
    yield ratio_row(
        "highway, by default", *race(fits, run.size(3, quick=1)).values(), at_least(1.8)
    )


@benchmark
def single_precision(run: Run) -> Iterator[Row]:
    """The speed of a whole fit in float32 over float64, on 2000 x 1000 at rank 20; medians and
    ranges of 3 turns.
    """
    shape = run.size((2000, 1000), quick=(300, 150))
    for name, build, problem in (
        (
            '`RobustMF(20, noise="gaussian_mixture")`',
            partial(robust_mf, 20, noise="gaussian_mixture"),
            make_low_rank(*shape, 20, random_state=0),
        ),
        ("`BayesianNMF(20)`", partial(bayesian_nmf, 20), make_nonnegative(*shape, random_state=0)),
    ):
        fits = {t: partial(build().fit, problem.X.astype(t)) for t in ("float64", "float32")}
        double, single = race(fits, run.size(3, quick=1)).values()
        yield ratio_row(f"{name}: speed", double, single, at_least(1.5))
        errors = [relative_error(t.result.reconstruct(), problem.truth) for t in (single, double)]
        note = f"{describe_fit(single.result)} over {describe_fit(double.result)}"
        yield Row(f"{name}: error to the truth", errors[0] / errors[1], note=note)
