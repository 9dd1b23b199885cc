"""Predictions of cells that a fit has not seen, and the intervals around them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.impute import KNNImputer

from bayesmf.datasets import make_low_rank
from benchmarks.harness import Row, Run, Skipped, at_most, benchmark, between
from benchmarks.models import Matrix, bayesian_nmf, describe_fit, mean, robust_mf
from benchmarks.report import listing

REAL_MATRICES = (
    "digits",
    "leukemia_brunet38",
    "medulloblastoma",
    "colon_alon",
    "srbct_khan",
    "leukemia_golub72",
    "gdsc_ic50",
    "text_removal_256",
    "yaleb",
    "highway",
    "samson",
)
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
            full, holed = (
                make_low_rank(*shape, 4, noise=noise, missing=missing, random_state=seed)
                for missing in (0, 0.3)
            )
            model = robust_mf().fit(holed.X)
            estimate, deviation = model.reconstruct(return_std=True)
            of_truth.append(mean(abs(estimate - full.truth) <= 1.96 * deviation))
            of_cells.append(prediction_coverage(model, full.X, np.isnan(holed.X)))
        for what, shares in (("low-rank part", of_truth), ("held-out cells", of_cells)):
            spread = f"{min(shares):.3f} to {max(shares):.3f}"
            yield Row(f"{noise}: {what}", mean(shares), NEAR_95, spread)


def subsample(X: Matrix, most_cells: int, rng: np.random.Generator) -> Matrix:
    """Keep a random part of the longer side."""
    kept = rng.permutation(max(X.shape))[: most_cells // min(X.shape)]
    return X.take(np.sort(kept), axis=int(np.argmax(X.shape))).astype(float)


@benchmark
def real_matrices(run: Run) -> Iterator[Row]:
    """`RobustMF()` on real matrices as they come, with 15% of cells held out, beside
    `noise="gaussian"` and scikit-learn's `KNNImputer` at its best of 3, 5 and 10 neighbours. The
    longer side is subsampled to leave at most 120,000 cells.
    """
    for name in REAL_MATRICES:
        try:
            X = load_digits().data if name == "digits" else run.load(name)["X"]
        except Skipped as reason:
            yield Row(name, None, note=str(reason))
            continue
        rng = np.random.default_rng(0)
        X = subsample(X, run.size(120_000, quick=8000), rng)
        held_out = np.isfinite(X) & (rng.random(X.shape) < 0.15)
        train = np.where(held_out, np.nan, X)

        model = robust_mf().fit(train)
        ours = (model.reconstruct() - X)[held_out]
        gaussian = (robust_mf(noise="gaussian").fit(train).reconstruct() - X)[held_out]
        imputers = (KNNImputer(n_neighbors=k, keep_empty_features=True) for k in (3, 5, 10))
        neighbours = [(imputer.fit_transform(train) - X)[held_out] for imputer in imputers]
        for kind, power, target in (("absolute", 1, at_most(1.02)), ("squared", 2, None)):
            errors = {
                "default": mean(abs(ours) ** power),
                "Gaussian": mean(abs(gaussian) ** power),
                "KNNImputer": min(mean(abs(error) ** power) for error in neighbours),
            }
            ratio = errors["default"] / errors["Gaussian"]
            label = f"{name}: {kind} error over Gaussian noise's"
            yield Row(label, ratio, target, listing(errors.items()))
        note = f"{X.shape[0]} x {X.shape[1]}; {describe_fit(model)}"
        yield Row(f"{name}: 95% coverage", prediction_coverage(model, X, held_out), NEAR_95, note)


@benchmark
def drug_response(run: Run) -> Iterator[Row]:
    """`BayesianNMF()` on `gdsc_ic50`, 10-fold over the observed cells. Brouwer et al. (2017) give
    704.9 for their variational NMF and 729.5 for plain NMF.
    """
    X = run.load("gdsc_ic50")["X"]
    folds = np.random.default_rng(0).permutation(X.size).reshape(X.shape) % 10
    errors, ranks = [], []
    for fold in range(run.size(10, quick=1)):
        held_out = np.isfinite(X) & (folds == fold)
        model = bayesian_nmf().fit(np.where(held_out, np.nan, X))
        errors.append(mean((model.reconstruct() - X)[held_out] ** 2))
        ranks.append(model.n_components_)
    note = f"folds {min(errors):.0f} to {max(errors):.0f}; ranks {min(ranks)} to {max(ranks)}"
    yield Row("Held-out squared error", mean(errors), at_most(705), note)
