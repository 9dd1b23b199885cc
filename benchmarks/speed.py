"""Whole fits against the peers. Our time includes the start and the choice of rank and noise.

A tuned peer has the settings that reached its lowest error soonest on another matrix of the same
kind. That takes the truth, so untuned runs stand beside them.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits

from bayesmf.datasets import make_low_rank, make_nonnegative, make_sparse
from benchmarks import peers
from benchmarks.contest import Contest, Entrant
from benchmarks.harness import Row, Run, at_least, at_most, benchmark, exactly
from benchmarks.models import Matrix, bayesian_nmf, describe_fit, relative_error, robust_mf

FEW, MANY = (2, 4, 8, 16), (5, 10, 20, 40, 80)


def recover(build: Callable[..., Any], X: Matrix, *rank: int, **options: Any) -> Matrix:
    return build(*rank, **options).fit(X).reconstruct()


@benchmark
def robust_speed(run: Run) -> Iterator[Row]:
    """500 x 500 of rank 10 with 10% outliers; medians and ranges of 3 turns. robusta-hmf and rpca
    are told the rank, and compilation is left out. Each peer runs with its defaults, and with a
    penalty and an early stop that were tuned against the truth of another such matrix.
    """
    side = run.size(500, quick=100)
    problem = make_low_rank(side, side, random_state=0)
    X = problem.X
    default = "`RobustMF()`"
    mixture = '`RobustMF(noise="gaussian_mixture")`'
    told_rank = '`RobustMF(10, noise="gaussian_mixture")`'
    entrants = {
        default: Entrant(partial(recover, robust_mf, X), FEW),
        mixture: Entrant(partial(recover, robust_mf, X, noise="gaussian_mixture"), FEW),
        told_rank: Entrant(partial(recover, robust_mf, X, 10, noise="gaussian_mixture"), FEW),
        "pyrpca": Entrant(partial(peers.pyrpca, X), FEW),
        "tuned pyrpca": Entrant(partial(peers.pyrpca, X, penalty=0.7, tol=0.02)),
        "robusta-hmf": Entrant(partial(peers.robusta, X, 10), FEW),
        "tuned robusta-hmf": Entrant(partial(peers.robusta, X, 10, 10, conv_check_cadence=1)),
        "rpca": Entrant(partial(peers.rpca, X, 10), FEW),
        "tuned rpca": Entrant(partial(peers.rpca, X, 10, max_iter=5)),
    }
    contest = Contest(run, entrants, partial(relative_error, truth=problem.truth))
    model = robust_mf(noise="gaussian_mixture").fit(X)
    yield Row(f"Rank, {mixture}", model.n_components_, exactly(10), describe_fit(model))
    yield from contest.error_rows({default: at_most(0.009), mixture: at_most(0.008)})
    for ours, peer, factor in (
        (mixture, "pyrpca", 5),
        (default, "pyrpca", 40),
        (default, "robusta-hmf", 2),
        (told_rank, "rpca", 2),
    ):
        yield contest.speed_row(ours, peer, at_least(factor))
        yield contest.speed_row(ours, f"tuned {peer}", at_least(factor))
    contest.plot(run.output / "robust_speed.png")


@benchmark
def gaussian_speed(run: Run) -> Iterator[Row]:
    """500 x 500 of rank 10 with Gaussian noise and 20% missing; medians and ranges of 3 turns.
    Nobody is told the rank, but the peers start from 20 factors where our cap is 50. Their own
    stopping rules run far past their lowest error, so a tuned peer stops where it reached that on
    another such matrix. Errors within 0.5% tie.
    """
    side = run.size(500, quick=100)
    problem = make_low_rank(side, side, noise="gaussian", missing=0.2, random_state=0)
    ours = '`RobustMF(noise="gaussian")`'

    def vbpca(max_iter: int = 5) -> Matrix:
        return peers.vbpca(problem.X, 20, maxiters=max_iter, niter_broadprior=0)

    entrants = {
        ours: Entrant(partial(recover, robust_mf, problem.X, noise="gaussian"), FEW),
        "mofapy2": Entrant(partial(peers.mofa, problem.X, 20), FEW),
        "tuned mofapy2": Entrant(partial(peers.mofa, problem.X, 20, max_iter=10)),
        "tuned vbpca-py": Entrant(vbpca, (2, 4, 8)),
    }
    contest = Contest(run, entrants, partial(relative_error, truth=problem.truth))
    peer_errors = [error for name, error in contest.errors.items() if name != ours]
    yield from contest.error_rows({ours: at_most(1.005 * min(peer_errors))} if peer_errors else {})
    for peer in ("mofapy2", "tuned mofapy2", "tuned vbpca-py"):
        yield contest.speed_row(ours, peer, at_least(20))
    contest.plot(run.output / "gaussian_speed.png")


def our_factors(X: Any, rank: int, **options: Any) -> tuple[Matrix, Matrix]:
    model = bayesian_nmf(rank, **options).fit(X)
    return model.scores_, model.components_


def sklearn_factors(X: Any, rank: int, max_iter: int = 160) -> tuple[Matrix, Matrix]:
    model = peers.sklearn_nmf(rank, max_iter)
    return model.fit_transform(X), model.components_


def factored_error(X: Any, factors: tuple[Matrix, Matrix]) -> float:
    """The relative error of a product of factors to a dense or sparse X, without forming it."""
    scores, components = factors
    total = np.sum((X.data if sparse.issparse(X) else X) ** 2)
    shared = np.sum(scores * (X @ components.T))
    fitted = np.sum((scores.T @ scores) * (components @ components.T))
    return float(np.sqrt(1 + (fitted - 2 * shared) / total))


def nmf_contest(run: Run, X: Any, rank: int, reference: Any, inference: str) -> Contest:
    entrants = {
        "BayesianNMF": Entrant(partial(our_factors, X, rank, inference=inference), MANY),
        "scikit-learn": Entrant(partial(sklearn_factors, X, rank), MANY),
    }
    return Contest(run, entrants, partial(factored_error, reference))


@benchmark
def nmf_speed(run: Run) -> Iterator[Row]:
    """`BayesianNMF`, told the rank, against 160 iterations of scikit-learn's `NMF(tol=0)`; medians
    and ranges of 3 turns. The matrices are a planted 2000 x 1000 of rank 20, the digits at rank 16,
    and 10,000 x 2000 sparse counts of rank 20. `inference="map"` is judged by its residual, and
    variational inference by its error to the truth.
    """
    planted = make_nonnegative(*run.size((2000, 1000), quick=(300, 150)), random_state=0)
    digits = load_digits().data
    counts = make_sparse(*run.size((10_000, 2000), quick=(1000, 400)), random_state=0).X
    for name, X, rank, reference, inference, error_target, speed_target in (
        ("planted", planted.X, 20, planted.X, "map", at_most(1.001), at_least(5)),
        ("planted", planted.X, 20, planted.truth, "variational", at_most(1), at_least(2)),
        ("digits", digits, 16, digits, "map", None, None),
        ("sparse", counts, 20, counts, "map", None, None),
    ):
        contest = nmf_contest(run, X, rank, reference, inference)
        measure = "residual" if reference is X else "error to the truth"
        ours, theirs = contest.errors.values()
        case = f"{name}, {inference}"
        note = f"{ours:.5g} over {theirs:.5g}"
        yield Row(f"{case}: {measure} over scikit-learn's", ours / theirs, error_target, note)
        speed = contest.speed_row("BayesianNMF", "scikit-learn", speed_target)
        yield Row(f"{case}: speed over scikit-learn's", speed.value, speed.target, speed.note)
        if name == "planted":
            contest.plot(run.output / f"nmf_speed_{inference}.png", f"Relative {measure}")
