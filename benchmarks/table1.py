"""Table 1 of the ALAMF paper: 50 x 50 matrices of rank 4 under three noises."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import subspace_angles

from bayesmf.datasets import Problem, make_low_rank
from benchmarks.harness import Row, Run, at_most, benchmark
from benchmarks.models import Matrix, mean, robust_mf
from benchmarks.report import listing

# Noise, share missing, noise scale, and the most that E3 may be.
CASES = (
    ("gaussian", 0.0, 1, 25),
    ("gaussian", 0.2, 1, 33.5),
    ("rayleigh", 0.0, 1, 660),
    ("rayleigh", 0.2, 0.5, 230),
    ("mixture", 0.0, 1, 0.9),
    ("mixture", 0.2, 1, 20.9),
)

BESIDE_ALAMF: dict[str, dict[str, Any]] = {
    "LAMF": {"noise": "alamf", "asymmetry": 0.5},
    "Gaussian": {"noise": "gaussian"},
    "Gaussian mixture": {"noise": "gaussian_mixture"},
    "asymmetric Laplace": {"noise": "asymmetric_laplace"},
}


def cases(run: Run) -> Iterator[tuple[str, list[Problem], float]]:
    for noise, missing, scale, limit in CASES:
        problems = [
            make_low_rank(
                50, 50, 4, noise=noise, noise_scale=scale, missing=missing, random_state=i
            )
            for i in range(run.size(30, quick=2))
        ]
        yield f"{noise} noise, {missing:.0%} missing", problems, limit


def largest_angle(planted: Matrix, found: Matrix) -> float:
    return subspace_angles(planted, found).max() if found.size else np.pi / 2


def six_errors(problem: Problem, **options: Any) -> list[float]:
    model = robust_mf(**options).fit(problem.X)
    estimate = model.reconstruct()
    residual, error = problem.X - estimate, problem.truth - estimate
    return [
        np.nansum(abs(residual)),
        np.nansum(residual**2),
        np.sum(error**2),
        np.sum(abs(error)),
        largest_angle(problem.scores, model.scores_),
        largest_angle(problem.components.T, model.components_.T),
    ]


def error_row(label: str, problems: list[Problem], limit: float | None, **options: Any) -> Row:
    errors = np.array([six_errors(problem, **options) for problem in problems])
    others = [(f"E{i + 1}", mean(errors[:, i])) for i in (0, 1, 3, 4, 5)]
    note = listing([*others, ("median E3", float(np.median(errors[:, 2])))])
    return Row(f"E3, {label}", mean(errors[:, 2]), at_most(limit) if limit else None, note)


@benchmark
def table1_alamf(run: Run) -> Iterator[Row]:
    """Means over 30 matrices, with at most 8 components. Each fit takes the best bound of 20
    starts, and ALAMF picks its asymmetry without the truth. E1 and E2 sum the absolute and squared
    residuals, E3 and E4 the squared and absolute errors to the truth, and E5 and E6 are the largest
    angles to the planted subspaces.
    """
    starts = run.size(20, quick=2)
    for case, problems, limit in cases(run):
        yield error_row(
            f"{case}, ALAMF", problems, limit, noise="alamf", max_components=8, n_init=starts
        )
        for name, options in BESIDE_ALAMF.items():
            yield error_row(
                f"{case}, {name}", problems, None, max_components=8, n_init=starts, **options
            )


@benchmark
def table1_default(run: Run) -> Iterator[Row]:
    """`RobustMF()`, one start, on the same matrices. The targets are ALAMF's plus 10%."""
    for case, problems, limit in cases(run):
        yield error_row(case, problems, 1.1 * limit)
