"""Known deviations, detection limits, known components and covariates."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Row, Run, at_least, at_most, benchmark, between, exactly, require
from benchmarks.models import Matrix, bayesian_nmf, describe_fit, mean, relative_error, robust_mf
from benchmarks.timing import race, ratio_row, take_turns, time_iterations, timed

COVERAGE = between(0.92, 0.98)


def rmse(errors: Matrix) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def low_rank(rng: np.random.Generator, rows: int = 300, columns: int = 80, rank: int = 5) -> Matrix:
    return rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns))


def esat_q(X: Matrix, std: Matrix, rank: int, starts: int) -> float:
    from esat.model.sa import SA

    found = []
    for seed in range(starts):
        model = SA(V=X, U=std, factors=rank, method="ls-nmf", seed=seed, parallel=False)
        model.initialize()
        model.train()
        found.append(model.Qtrue)
    return min(found)


@benchmark
def apportionment(run: Run) -> Iterator[Row]:
    """Q, the sum of (residual / std)^2, on `pmf_batonrouge`: `BayesianNMF(k, inference="map",
    n_init=5)` against the best of five starts of ESAT's LS-NMF with its defaults.
    """
    data = run.load("pmf_batonrouge")
    require("esat")
    X, std = data["X"], data["std"]
    for rank in 4, 6:
        fit = partial(bayesian_nmf(rank, inference="map", n_init=5).fit, X, std=std)
        ours = race({"": fit}, 5)[""]
        theirs = timed(partial(esat_q, X, std, rank, run.size(5, quick=1)))
        q = np.sum(((X - ours.result.reconstruct()) / std) ** 2)
        note = f"{q:,.0f} over {theirs.result:,.0f}"
        yield Row(f"Rank {rank}: Q over ESAT's", q / theirs.result, at_most(1.01), note)
        yield ratio_row(f"Rank {rank}: ESAT's time over ours", theirs, ours, at_least(10))


def weighted_least_squares(X: Matrix, weights: Matrix, start: Matrix, rank: int) -> Matrix:
    right = np.linalg.svd(start, full_matrices=False)[2][:rank].T
    for _ in range(2 * 40):
        grams = (weights @ (right[:, :, None] * right[:, None]).reshape(-1, rank**2)).reshape(
            -1, rank, rank
        )
        left, right = right, np.linalg.solve(grams, ((weights * X) @ right)[..., None])[..., 0]
        X, weights = X.T, weights.T
    return left @ right.T


@benchmark
def known_deviations(run: Run) -> Iterator[Row]:
    """`RobustMF()` with `std` on 300 x 80 of rank 5, with deviations from 0.03 to 3 and 5%
    outliers, against weighted least squares that is told the rank and the outliers. Means
    of 10.
    """
    figures = []
    for rng in map(np.random.default_rng, range(run.size(10, quick=1))):
        truth = low_rank(rng)
        std, wild = 0.03 * 100 ** rng.random(truth.shape), rng.random(truth.shape) < 0.05
        X = truth + std * rng.normal(size=std.shape) + wild * rng.uniform(-20, 20, std.shape)
        model = robust_mf().fit(X, std=std)
        fit, spread = model.reconstruct(return_std=True)
        best = weighted_least_squares(X, ~wild / std**2, truth, 5)
        ratio = relative_error(fit, truth) / relative_error(best, truth)
        figures.append((ratio, model.n_components_ == 5, mean(abs(fit - truth) < 1.96 * spread)))
    targets = at_most(1.1), exactly(1), COVERAGE
    labels = "Error over theirs", "Share with the right rank", "Coverage of the low-rank part"
    yield from map(Row, labels, np.mean(figures, axis=0), targets)


@benchmark
def below_limit(run: Run) -> Iterator[Row]:
    """log2 of `gsimp_metabolites`, with the lowest fifth of a random half of the columns censored,
    filled by `RobustMF(detection_limits=...)`. Five draws.
    """
    X = np.log2(run.load("gsimp_metabolites")["X"])
    for seed in range(run.size(5, quick=1)):
        chosen = np.random.default_rng(seed).permutation(X.shape[1]) < X.shape[1] // 2
        low = np.where(chosen, np.quantile(X, 0.2, axis=0), -np.inf)
        hidden, seen = low >= X, np.maximum(X, low)
        filled = robust_mf(detection_limits=(low, None)).fit(seen).impute(seen)
        note = f"the limit itself has {rmse((seen - X)[hidden]):.3g}"
        yield Row(f"Draw {seed}: RMSE", rmse((filled - X)[hidden]), at_most(1.17), note)
        yield Row(f"Draw {seed}: above their limit", np.sum((filled > low)[hidden]), exactly(0))


@benchmark
def missing_when_low(run: Run) -> Iterator[Row]:
    """`RobustMF(missingness="low")` on `ups1_ramus`, with the cells hidden for which
    x + N(0, 0.3^2) is under the 15% quantile. Three draws.
    """
    X = run.load("ups1_ramus")["X"]
    for seed in range(run.size(3, quick=1)):
        hidden = X + np.random.default_rng(seed).normal(0, 0.3, X.shape) < np.nanquantile(X, 0.15)
        seen = np.where(hidden, np.nan, X)
        model = robust_mf(missingness="low").fit(seen)
        lower, upper = model.predict_interval(seen)
        error = rmse((model.impute(seen) - X)[hidden])
        yield Row(f"Draw {seed}: RMSE", error, at_most(0.93), describe_fit(model))
        yield Row(
            f"Draw {seed}: coverage", mean(((lower < X) & (upper > X))[hidden]), at_least(0.9)
        )


@benchmark
def capped(run: Run) -> Iterator[Row]:
    """300 x 80 of rank 5 with the top 30% of values capped: the error with `detection_limits` over
    that of a fit to the uncapped data. Means of 10.
    """
    for noise in 0.3, 1.0:
        ratios = []
        for rng in map(np.random.default_rng, range(run.size(10, quick=1))):
            truth = low_rank(rng)
            X = truth + rng.normal(0, noise, truth.shape)
            cap = np.quantile(X, 0.7)
            fits = (
                robust_mf(detection_limits=(None, cap)).fit(X.clip(None, cap)),
                robust_mf().fit(X),
            )
            ratios.append(np.divide(*(relative_error(fit.reconstruct(), truth) for fit in fits)))
        yield Row(f"Noise of {noise}", mean(ratios), at_most(1.25), f"worst {max(ratios):.3g}")


@benchmark
def known_components(run: Run) -> Iterator[Row]:
    """200 x 60 with three known components and two unknown, and noise of 0.3. Gaussian factors for
    `RobustMF`, and exponential ones with half zeros for `BayesianNMF`. Means of 20.
    """
    for build in robust_mf, bayesian_nmf:
        figures = []
        for rng in map(np.random.default_rng, range(run.size(20, quick=1))):
            U, V = (
                rng.normal(size=s)
                if build is robust_mf
                else rng.exponential(size=s) * rng.integers(2, size=s)
                for s in ((200, 5), (5, 60))
            )
            model = build(known_components=V[:3]).fit(U @ V + rng.normal(0, 0.3, (200, 60)))
            inside = abs(model.scores_[:, :3] - U[:, :3]) < 1.96 * model.scores_std_[:, :3]
            figures.append(
                (np.all(model.components_[:3] == V[:3]), model.n_components_ == 5, mean(inside))
            )
        labels = (f"{type(model).__name__}: {what}" for what in ("unchanged", "rank 5", "coverage"))
        yield from map(Row, labels, np.mean(figures, axis=0), (exactly(1), exactly(1), COVERAGE))


@benchmark
def batch_effects(run: Run) -> Iterator[Row]:
    """`RobustMF(center="features")` on 240 x 60 of rank 4, with three batches. 20 problems."""
    correlations, covered = [], []
    for rng in map(np.random.default_rng, range(run.size(20, quick=1))):
        batch, effects = rng.integers(3, size=240), rng.normal(0, 2, (3, 60))
        X = low_rank(rng, 240, 60, 4) + effects[batch] + rng.normal(0, 0.5, (240, 60))
        model = robust_mf(center="features").fit(X, covariates=batch.astype(str))
        correlations.append(abs(np.corrcoef(np.eye(3)[batch].T, model.scores_.T)[:3, 3:]).max())
        errors = model.covariate_effects_ - (effects[1:] - effects[0])
        covered.append(abs(errors) < 1.96 * model.covariate_effects_std_)
    yield Row("Largest correlation of a score with a batch", max(correlations), at_most(0.1))
    yield Row("Coverage of the effects", mean(covered), COVERAGE)


@benchmark
def side_array_cost(run: Run) -> Iterator[Row]:
    """An iteration on 2000 x 1000 of rank 10, over one with the same noise and 20% missing."""
    rng = np.random.default_rng(0)
    truth = low_rank(rng, *run.size((2000, 1000), quick=(200, 100)), 10)
    for noise in "gaussian", "gaussian_mixture":
        wild = (rng.random(truth.shape) < 0.05) * (noise != "gaussian")
        X = truth + rng.normal(0, 0.3, truth.shape) * (1 + 20 * wild)
        low = np.quantile(X, 0.2)
        cases: dict[str, tuple[Matrix, dict[str, Any]]] = {
            "missing": (np.where(rng.random(X.shape) < 0.2, np.nan, X), {}),
            "std": (X, {"std": rng.uniform(0.25, 0.35, X.shape)}),
            "censored": (X.clip(low), {"censored": -1 * (low > X)}),
        }
        model = robust_mf(10, noise=noise, scale="global")
        times = take_turns(
            {
                name: partial(time_iterations, model, data, **sides)
                for name, (data, sides) in cases.items()
            },
            3,
        )
        for name, most in ("std", 1.5), ("censored", 2.5):
            yield ratio_row(f"{noise}: {name}", times[name], times["missing"], at_most(most))
