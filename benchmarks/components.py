"""Whether components are right, and whether `stability` tells when they are not."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment, minimize
from scipy.spatial.distance import cdist

from bayesmf import stability
from bayesmf.datasets import make_nonnegative
from benchmarks.harness import Row, Run, at_least, at_most, below, benchmark, require
from benchmarks.models import Matrix, bayesian_nmf, mean, robust_mf
from benchmarks.report import listing
from benchmarks.timing import race, ratio_row

Draw = Callable[[np.random.Generator, tuple[int, int]], Matrix]
DRAWS: dict[str, Draw] = {
    "half zeros": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.5),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "positive": lambda rng, shape: rng.uniform(0.2, 1.2, shape),
}


def spectral_angle(found: Matrix, truth: Matrix) -> float:
    """The mean angle between mean-removed spectra under the best matching, times 100 / pi."""
    angles = np.arccos(np.clip(1 - cdist(truth, found, "correlation"), -1, 1)) * 100 / np.pi
    return mean(angles[linear_sum_assignment(angles)])


def n_findr(X: Matrix, rank: int, starts: int = 5) -> Matrix:
    """The rows that span the largest simplex in the leading principal axes (Winter 1999)."""
    centred = X - X.mean(axis=0)
    axes = np.linalg.svd(centred, full_matrices=False)[2][: rank - 1]
    points, found = np.c_[np.ones(len(X)), centred @ axes.T], []
    for start in range(starts):
        rows = np.random.default_rng(start).choice(len(X), rank, replace=False)
        for _, k in product(range(5), range(rank)):
            rows[k] = np.abs(points @ np.linalg.pinv(points[rows])[:, k]).argmax()
        found.append(rows)
    return X[max(found, key=lambda rows: abs(np.linalg.det(points[rows])))]


def mcr_als(X: Matrix, start: Matrix, solver: str, closed: bool) -> Matrix:
    from pymcr.constraints import ConstraintNonneg, ConstraintNorm
    from pymcr.mcr import McrAR

    logging.getLogger("pymcr.mcr").setLevel(logging.ERROR)
    of_scores = [ConstraintNonneg(), *[ConstraintNorm()] * closed]
    model = McrAR(solver, solver, c_constraints=of_scores, st_constraints=[ConstraintNonneg()])
    model.fit(X, ST=start)
    return model.ST_opt_


@benchmark
def fractions(run: Run) -> Iterator[Row]:
    """`BayesianNMF(3, fractions=True)` on measured spectra: the mean angle between mean-removed
    spectra, times 100 / pi. pyMCR begins from N-FINDR's rows, which are not timed, and has both of
    its solvers, with and without fractions that sum to 1.
    """
    for name, target in ("samson", 2.6), ("raman_carbs", 2.1):
        data = run.load(name)
        X, truth = data["X"].astype(float), data["endmembers"]
        X = X[:: run.size(1, quick=1 + len(X) // 1000)]
        fits = [bayesian_nmf(3, fractions=True, random_state=seed).fit(X) for seed in range(5)]
        worst = max(spectral_angle(fit.components_, truth) for fit in fits)
        yield Row(f"{name}: the worst of five seeds", worst, at_most(target))
        plain, start = bayesian_nmf(3).fit(X).components_, n_findr(X, 3)
        yield Row(f"{name}: without fractions", spectral_angle(plain, truth))
        yield Row(f"{name}: N-FINDR", spectral_angle(start, truth))

        require("pymcr")
        settings = {
            f"{solver}{', closed' * closed}": partial(mcr_als, X, start, solver, closed)
            for solver, closed in product(("OLS", "NNLS"), (False, True))
        }
        times = race(settings, 1)
        angles = {label: spectral_angle(timing.result, truth) for label, timing in times.items()}
        yield Row(f"{name}: pyMCR at its best", min(angles.values()), note=listing(angles.items()))
        chosen = {
            "fastest": min(times, key=lambda label: times[label].median),
            "most accurate": min(angles, key=lambda label: angles[label]),
        }
        for kind, label in chosen.items():
            turns = race({"ours": partial(fits[0].fit, X), "peer": settings[label]}, 3)
            title = f"{name}: time over pyMCR's {kind} ({label})"
            yield ratio_row(title, turns["ours"], turns["peer"], below(1))


@benchmark
def impure_mixtures(run: Run) -> Iterator[Row]:
    """1000 mixtures of random spectra of 100 bands, with Dirichlet fractions of which none is over
    0.8. The same angle over N-FINDR's, as the ratio of the means over ten problems.
    """
    for rank, decibels, concentration in (3, 30, 1), (4, 30, 1), (6, 30, 0.5), (3, 20, 1):
        ours, peer = [], []
        for seed in range(run.size(10, quick=1)):
            rng = np.random.default_rng(seed)
            spectra, shares = rng.random((rank, 100)), rng.dirichlet([concentration] * rank, 5000)
            truth = shares[shares.max(axis=1) <= 0.8][:1000] @ spectra
            X = rng.normal(truth, np.sqrt(np.mean(truth**2)) * 10 ** (-decibels / 20))
            model = bayesian_nmf(rank, fractions=True).fit(X)
            ours.append(spectral_angle(model.components_, spectra))
            peer.append(spectral_angle(n_findr(X, rank), spectra))
        note = listing([("ours", mean(ours)), ("worst ratio", max(np.divide(ours, peer)))])
        yield Row(f"Rank {rank}, {decibels} dB", mean(ours) / mean(peer), below(1 / 3), note)


def planted(
    kind: str, shape: tuple[int, int], rank: int, seed: int
) -> tuple[Matrix, Matrix, Matrix]:
    rng = np.random.default_rng(seed)
    scores, components = DRAWS[kind](rng, (shape[0], rank)), DRAWS[kind](rng, (rank, shape[1]))
    truth = scores @ components
    return rng.normal(truth, 0.1 * truth.std()), scores, components


def unit(rows: Matrix) -> Matrix:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def feasible_range(scores: Matrix, components: Matrix) -> float:
    """The mean range of an entry over the exact non-negative factorizations, for components of
    length 1. A random walk finds many, and SLSQP pushes some entries on to their ends. What they
    miss makes the range shorter than it is.
    """
    rank, rng = len(components), np.random.default_rng(0)
    off_diagonal = ~np.eye(rank, dtype=bool)

    def turn(entries: Matrix) -> Matrix:
        matrix = np.eye(rank)
        matrix[off_diagonal] = entries
        return matrix

    def room(entries: Matrix) -> Matrix:
        matrix = turn(entries)
        return np.r_[(matrix @ components).ravel(), (scores @ np.linalg.inv(matrix)).ravel()]

    def height(entries: Matrix, k: int, j: int, sign: int) -> float:
        return sign * unit(turn(entries) @ components)[k, j]

    def in_order(entries: Matrix) -> Matrix:
        turned = unit(turn(entries) @ components)
        return turned[linear_sum_assignment(-unit(components) @ turned.T)[1]]

    walk = [np.zeros(off_diagonal.sum())]
    for step in rng.normal(0, 0.08, (20_000, off_diagonal.sum())):
        if np.abs(walk[-1] + step).max() < 1 and room(walk[-1] + step).min() >= 0:
            walk.append(walk[-1] + step)
    found = list(map(in_order, walk))
    for k, sign in product(range(rank), (-1, 1)):
        for j in np.argsort(components[k])[:: components.shape[1] // 4]:
            start = min(walk[::10], key=partial(height, k=k, j=j, sign=sign))
            limits = {"type": "ineq", "fun": room}
            entries = minimize(height, start, (k, j, sign), "SLSQP", constraints=limits).x
            if room(entries).min() > -1e-6:
                found.append(in_order(entries))
    return float(np.ptp(found, axis=0).mean())


@benchmark
def stability_intervals(run: Run) -> Iterator[Row]:
    """95% intervals from `stability`, on planted factors under noise of a tenth of the signal's
    deviation. Components are compared at one length. Means over five problems.
    """
    for kind, shape, rank in (
        ("half zeros", (300, 60), 4),
        ("half zeros", (1000, 40), 3),
        ("positive", (300, 60), 2),
        ("positive", (300, 60), 3),
    ):
        figures = []
        for seed in range(run.size(5, quick=1)):
            X, scores, components = planted(kind, shape, rank, seed)
            model = bayesian_nmf(rank).fit(X)
            found, fitted = stability(model, X, random_state=0), model.components_
            sizes = np.linalg.norm(fitted, axis=1, keepdims=True)
            truth = (
                sizes
                * unit(components)[linear_sum_assignment(-unit(fitted) @ unit(components).T)[1]]
            )
            low, high, margins = (
                found.components_low,
                found.components_high,
                1.96 * model.components_std_,
            )
            width = mean(high - low) / mean(2 * margins)
            if kind == "positive":
                width = mean((high - low) / sizes) / feasible_range(scores, components)
            figures.append(
                [
                    mean((low <= truth) & (truth <= high)),
                    mean(abs(truth - fitted) <= margins),
                    width,
                ]
            )
        covered, by_deviations, width = np.mean(figures, axis=0)
        label = f"{kind}, {shape[0]} x {shape[1]}, rank {rank}"
        yield Row(
            f"{label}: coverage",
            covered,
            at_least(0.88),
            f"by components_std_: {by_deviations:.2f}",
        )
        other, limit = ("the range", 1) if kind == "positive" else ("components_std_'s", 3)
        yield Row(f"{label}: width over {other}", width, at_most(limit))


@benchmark
def spare_components(run: Run) -> Iterator[Row]:
    """Rank 5 fitted at rank 8, 200 x 60, under the same noise. The share of 20 problems in which
    the five true components have a stability over 0.8, and the rest under 0.5.
    """
    for make, kind in (
        (bayesian_nmf, "half zeros"),
        (bayesian_nmf, "exponential"),
        (robust_mf, "exponential"),
    ):
        right = []
        for seed in range(run.size(20, quick=1)):
            X, _, components = planted(kind, (200, 60), 5, seed)
            model = make(8).fit(X)
            shares = stability(model, X, random_state=0).table["stability"].to_numpy()
            true = np.arange(5)  # signed factors are any axes of the planted ones
            if make is bayesian_nmf:
                true = linear_sum_assignment(cdist(components, model.components_, "cosine"))[1]
            right.append(shares[true].min() > 0.8 and np.delete(shares, true).max() < 0.5)
        yield Row(f"{type(model).__name__}, {kind}", mean(right), at_least(0.9))


@benchmark
def stability_cost(run: Run) -> Iterator[Row]:
    """`stability` with 20 resamples, beside one fit at the same rank, and on two cores."""
    for make, shape, rank in (
        (bayesian_nmf, (300, 100), 5),
        (bayesian_nmf, (2000, 500), 10),
        (robust_mf, (1000, 200), 10),
    ):
        X = make_nonnegative(*run.size(shape, quick=(100, 50)), rank, random_state=0).X
        model = make(rank).fit(X)
        contenders = {
            str(n): partial(stability, model, X, random_state=0, n_jobs=n) for n in (1, 2)
        }
        times = race({"fit": partial(make(rank).fit, X), **contenders}, run.size(5, quick=1))
        label = f"{type(model).__name__}, {shape[0]} x {shape[1]}, rank {rank}"
        yield ratio_row(f"{label}: cost in fits", times["1"], times["fit"], at_most(25))
        yield ratio_row(f"{label}: gain from two cores", times["1"], times["2"], at_least(1.7))
