"""How well `RobustMF()` recovers planted matrices when told nothing."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse

from bayesmf.datasets import Problem, make_low_rank, make_ratings
from benchmarks import peers
from benchmarks.harness import Row, Run, Skipped, at_least, at_most, benchmark, exactly
from benchmarks.models import FAMILIES, Matrix, describe_fit, mean, relative_error, robust_mf
from benchmarks.report import listing

# The most that the relative error may be, full and with 20% missing.
RECOVERY_LIMITS = {
    "outliers": (0.0072, 0.0082),
    "rayleigh": (0.09, 0.10),
    "exponential": (0.035, 0.042),
}

ADDITIVE_NOISES = ("gaussian", "outliers", "rayleigh", "exponential", "student_t", "spikes")
# The most that the default's squared error may be over the best family's, where that is not 1.2.
# Held-out cells are capped too, and cannot show which fit is nearer the uncapped truth. Under
# Table 1's mixture a single stuck row decides the error, and any family may have one.
NOISES_APART = {"capped": 3.0, "clean_cells": 1.2, "mixture": 3.0}

Method = Callable[[Matrix], Matrix]


def peer_settings(missing: float) -> dict[str, list[Method]]:
    settings: dict[str, list[Method]] = {
        "SVD told the rank": [partial(peers.svd, rank=10)],
        "robusta-hmf told the rank": [
            partial(peers.robusta, rank=10, weight=weight, conv_check_cadence=1, max_iter=40)
            for weight in (0.01, 0.3, 1, 10)
        ],
    }
    if not missing:
        settings["pyrpca"] = [
            partial(peers.pyrpca, penalty=penalty, tol=tol)
            for penalty, tol in itertools.product((0.5, 0.7, 1), (0.02, 0.2))
        ]
    return settings


def offset_note(estimates: list[Matrix], problems: list[Problem]) -> str:
    pairs = zip(estimates, problems, strict=True)
    errors = [relative_error(found - np.mean(found - p.truth), p.truth) for found, p in pairs]
    return listing([("without the constant offset", mean(errors))])


def mean_error(estimates: list[Matrix], problems: list[Problem]) -> float:
    return mean([relative_error(e, p.truth) for e, p in zip(estimates, problems, strict=True)])


def tuned_peer_row(label: str, methods: list[Method], problems: list[Problem]) -> Row:
    first = problems[0]
    try:
        best = min(methods, key=lambda method: relative_error(method(first.X), first.truth))
    except Skipped as reason:
        return Row(label, None, note=str(reason))
    estimates = [best(problem.X) for problem in problems]
    return Row(label, mean_error(estimates, problems), note=offset_note(estimates, problems))


@benchmark
def robust_recovery(run: Run) -> Iterator[Row]:
    """Relative error of `RobustMF()` on 500 x 500 matrices of rank 10, mean of 3. Each peer gets
    the setting from a small grid that comes closest to the first matrix's truth.
    """
    side = run.size(500, quick=100)
    for noise, limits in RECOVERY_LIMITS.items():
        for missing, limit in zip((0, 0.2), limits, strict=True):
            case = f"{noise}, {missing:.0%} missing"
            problems = [
                make_low_rank(side, side, noise=noise, missing=missing, random_state=seed)
                for seed in range(run.size(3, quick=1))
            ]
            models = [robust_mf().fit(problem.X) for problem in problems]
            estimates = [model.reconstruct() for model in models]
            error = mean_error(estimates, problems)
            yield Row(f"{case}: error", error, at_most(limit), offset_note(estimates, problems))
            worst = max(models, key=lambda model: abs(model.n_components_ - 10))
            yield Row(f"{case}: worst rank", worst.n_components_, exactly(10), describe_fit(worst))
            for name, methods in peer_settings(missing).items():
                yield tuned_peer_row(f"{case}: {name}", methods, problems)


def sweep(run: Run, noise: str, rank: int) -> Iterator[tuple[str, list[Problem]]]:
    shapes = run.size([(400, 60), (60, 400)], quick=[(100, 30)])
    layouts = itertools.product(shapes, run.size([0, 0.3, 0.6], quick=[0.3]))
    seeds = itertools.count()
    for (rows, columns), missing in layouts:
        problems = [
            make_low_rank(rows, columns, rank, noise=noise, missing=missing, random_state=seed)
            for seed in itertools.islice(seeds, run.size(2, quick=1))
        ]
        yield f"{rows} x {columns}, {missing:.0%} missing", problems


def stands_clear(problem: Problem) -> bool:
    """Whether the weakest factor is 1.5 times the largest singular value expected of the noise."""
    weakest = np.linalg.svd(problem.truth, compute_uv=False)[len(problem.components) - 1]
    noise_edge = np.nanstd(problem.X - problem.truth) * np.sqrt(problem.X.shape).sum()
    return bool(weakest * np.sqrt(np.isfinite(problem.X).mean()) > 1.5 * noise_edge)


@benchmark
def noise_sweep(run: Run) -> Iterator[Row]:
    """Squared error of `RobustMF()` over that of the best fixed family, at rank 4, on 400 x 60 and
    60 x 400 with 0, 30% and 60% missing, mean of 2 matrices each. The figure is the worst of the
    six layouts. Relative errors below 1e-3 tie. A factor stands clear when its singular value,
    thinned by the missing values, is 1.5 times the noise's largest.
    """
    right_ranks = []
    for noise in (*ADDITIVE_NOISES, "rounded", *NOISES_APART):
        ratios = {}
        for layout, problems in sweep(run, noise, rank=4):
            errors = dict.fromkeys(("auto", *FAMILIES), 0.0)
            for problem, family in itertools.product(problems, errors):
                model = robust_mf(noise=family).fit(problem.X)
                errors[family] += max(relative_error(model.reconstruct(), problem.truth), 1e-3) ** 2
                if family == "auto" and noise not in NOISES_APART and stands_clear(problem):
                    right_ranks.append(model.n_components_ == 4)
            best = min(FAMILIES, key=errors.__getitem__)
            ratios[f"{layout}, against {best}"] = errors["auto"] / errors[best]
        worst = max(ratios, key=ratios.__getitem__)
        note = f"worst at {worst}; median {np.median(list(ratios.values())):.3g}"
        yield Row(noise, ratios[worst], at_most(NOISES_APART.get(noise, 1.2)), note)
    note = f"{len(right_ranks)} problems whose factors stand clear"
    yield Row("Share with the right rank", mean(right_ranks), at_least(0.9), note)


@benchmark
def pure_noise(run: Run) -> Iterator[Row]:
    """The largest rank that `RobustMF()` finds in noise alone, over the layouts of the sweep."""
    for noise in ADDITIVE_NOISES:
        ranks = [
            robust_mf().fit(problems[0].X).n_components_ for _, problems in sweep(run, noise, 0)
        ]
        yield Row(noise, max(ranks), exactly(0), f"ranks {ranks}")


@benchmark
def ratings(run: Run) -> Iterator[Row]:
    """Planted ratings from 1 to 5, 1000 x 1700, of rank 5 plus row and column offsets. 5% of cells
    are observed and another 1% test `RobustMF(unstored="missing", center="both")`.
    """
    shape, density = run.size(((1000, 1700), 0.06), quick=((150, 200), 0.3))
    cells = make_ratings(*shape, density=density, random_state=0).X.tocoo()
    test = np.random.default_rng(0).random(cells.nnz) < 1 / 6
    train = sparse.csr_array((cells.data[~test], (cells.row[~test], cells.col[~test])), shape=shape)

    def held_out_error(rank: int | str, noise: str) -> tuple[float, str]:
        model = robust_mf(rank, noise=noise, unstored="missing", center="both").fit(train)
        predicted = model.predict_entries(cells.row[test], cells.col[test])
        return mean((predicted - cells.data[test]) ** 2), describe_fit(model)

    error, fit = held_out_error("auto", "auto")
    best, best_fit = min(held_out_error(rank, "gaussian") for rank in range(2, 9))
    yield Row("Held-out squared error", error, note=fit)
    yield Row("The same at the best fixed rank from 2 to 8", best, note=best_fit)
    yield Row("Their ratio", error / best, at_most(1.02))
