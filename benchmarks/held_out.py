"""Predictions of cells that a fit has not seen, and the intervals around them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesmf.datasets import make_low_rank
from benchmarks.harness import Row, Run, at_most, benchmark, between
from benchmarks.models import Matrix, bayesian_nmf, mean, robust_mf, tg_nmf

NEAR_95 = between(0.92, 0.98)


def prediction_coverage(model: Any, X: Matrix, held_out: Matrix) -> float:
    lower, upper = model.predict_interval(level=0.95)
    return mean(((lower <= X) & (upper >= X))[held_out])


@benchmark
def intervals(run: Run) -> Iterator[Row]:
    """Coverage of the 95% intervals of `RobustMF()` on 400 x 90 matrices of rank 4 with 30%
    missing, mean of 3: of the truth by `reconstruct`, and of the missing cells by
    `predict_interval`.
    """
    shape = run.size((400, 90), quick=(100, 40))
    for noise in ("gaussian", "outliers", "student_t", "exponential", "rayleigh"):
        of_truth, of_cells = [], []
        for seed in range(run.size(3, quick=1)):
            full, masked = (
                make_low_rank(*shape, 4, noise=noise, missing=missing, random_state=seed)
                for missing in (0, 0.3)
            )
            model = robust_mf().fit(masked.X)
            estimate, deviation = model.reconstruct(return_std=True)
            of_truth.append(mean(abs(estimate - full.truth) <= 1.96 * deviation))
            of_cells.append(prediction_coverage(model, full.X, np.isnan(masked.X)))
        for what, shares in (("low-rank part", of_truth), ("held-out cells", of_cells)):
            spread = f"{min(shares):.3f} to {max(shares):.3f}"
            yield Row(f"{noise}: {what}", mean(shares), NEAR_95, spread)


@benchmark
def drug_response(run: Run) -> Iterator[Row]:
    """`BayesianNMF()` on `gdsc_ic50`, 10-fold over the observed cells. Brouwer et al. (2017) give
    704.9 for their variational NMF and 729.5 for plain NMF.
    """
    X = run.load("gdsc_ic50")["X"]
    folds = np.random.default_rng(0).permutation(X.size).reshape(X.shape) % 10
    for name, build in {"BayesianNMF": bayesian_nmf, "TG-NMF": tg_nmf}.items():
        errors, ranks = [], []
        for fold in range(run.size(10, quick=1)):
            held_out = np.isfinite(X) & (folds == fold)
            model = build().fit(np.where(held_out, np.nan, X))
            errors.append(mean((model.reconstruct() - X)[held_out] ** 2))
            ranks.append(model.n_components_)
        note = f"folds {min(errors):.0f} to {max(errors):.0f}; ranks {min(ranks)} to {max(ranks)}"
        yield Row(f"{name}: held-out squared error", mean(errors), at_most(705), note)
