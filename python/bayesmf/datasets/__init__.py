"""Seeded test problems whose truth is known.

Every generator returns a `Problem`. `random_state` is anything that `numpy.random.default_rng`
takes. Dense matrices mark a missing cell with NaN.

>>> from bayesmf.datasets import make_low_rank
>>> problem = make_low_rank(200, 50, 4, noise="outliers", missing=0.2, random_state=0)
>>> problem.X.shape, problem.components.shape
((200, 50), (4, 50))
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayesmf.datasets._picture import plaid_factors, text_mask

__all__ = [
    "Problem",
    "make_low_rank",
    "make_nonnegative",
    "make_picture",
    "make_ratings",
    "make_sparse",
]

_Matrix: TypeAlias = NDArray[np.float64]
_Mask: TypeAlias = NDArray[np.bool_]
_Seed: TypeAlias = int | np.random.Generator | None

_NOISES = (
    "gaussian",
    "outliers",
    "spikes",
    "student_t",
    "rayleigh",
    "exponential",
    "mixture",
    "clean_cells",
    "rounded",
    "capped",
)


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """A corrupted matrix and the low-rank matrix that it came from.

    Attributes
    ----------
    X : ndarray or scipy.sparse.csr_array of shape (n_samples, n_features)
        What a model is given.
    scores : ndarray of shape (n_samples, rank)
    components : ndarray of shape (rank, n_features)
    outliers : boolean ndarray of X's shape, or None if X is sparse
        The observed cells that were hit by a gross error.
    """

    X: Any
    scores: _Matrix
    components: _Matrix
    outliers: _Mask | None

    @cached_property
    def truth(self) -> _Matrix:
        """``scores @ components``, formed on first use, since it is dense even where X is not."""
        return self.scores @ self.components

    def __repr__(self) -> str:
        return f"<Problem of shape {self.X.shape} and rank {len(self.components)}>"


def make_low_rank(
    n_samples: int = 500,
    n_features: int = 500,
    rank: int = 10,
    *,
    noise: str = "outliers",
    noise_scale: float = 1.0,
    missing: float = 0.0,
    random_state: _Seed = None,
) -> Problem:
    """Return a product of standard normal factors, with noise and missing values.

    Parameters
    ----------
    n_samples, n_features, rank : int
        Rank 0 gives pure noise.
    noise : str
        - ``"gaussian"``: N(0, 0.25^2).
        - ``"outliers"``: N(0, 0.1^2), plus U[-10, 10] on 10% of cells.
        - ``"spikes"``: N(0, 0.25^2), plus U[5, 15] on 10% of cells.
        - ``"student_t"``: 0.25 times Student's t with 3 degrees of freedom.
        - ``"rayleigh"``: Rayleigh of scale 2, minus its mode of 2.
        - ``"exponential"``: exponential of mean 1.
        - ``"mixture"``: 15% N(0.05, 0.25^2), 20% U[-5, 5], 20% U[-2, 2] and 45% exactly clean,
          as in Table 1 of the ALAMF paper.
        - ``"clean_cells"``: U[-10, 10] on 10% of cells, and the rest exactly clean.
        - ``"rounded"``: ``"gaussian"``, and X is then rounded to integers.
        - ``"capped"``: ``"gaussian"``, and the largest fifth of X is then tied at a cap.
    noise_scale : float
        Multiplies the noise, before any rounding or capping.
    missing : float
        The chance that a cell is NaN. A seed gives the same other cells at any value.
    """
    _check_sizes(n_samples, n_features, rank, least_rank=0)
    _check_shares(missing=missing)
    if noise not in _NOISES:
        raise ValueError(f"noise must be one of {', '.join(map(repr, _NOISES))}; got {noise!r}")
    if not 0 <= noise_scale < np.inf:
        raise ValueError(f"noise_scale must be finite and at least 0, got {noise_scale!r}")
    rng = np.random.default_rng(random_state)
    scores = rng.standard_normal((n_samples, rank))
    components = rng.standard_normal((rank, n_features))
    X, outliers = _draw_noise(noise, (n_samples, n_features), rng)
    X *= noise_scale
    X += scores @ components
    if noise == "rounded":
        X = np.round(X)
    elif noise == "capped":
        X = np.minimum(X, np.quantile(X, 0.8))
    return _with_missing(Problem(X, scores, components, outliers), missing, rng)


def make_nonnegative(
    n_samples: int = 2000,
    n_features: int = 1000,
    rank: int = 20,
    *,
    spikes: float = 0.0,
    missing: float = 0.0,
    random_state: _Seed = None,
) -> Problem:
    """Return a product of exponential factors with Gaussian noise, clipped at 0.

    The noise has a quarter of the signal's standard deviation. `spikes` is the chance that a cell
    also gains 5 to 15 of the signal's deviations, and `missing` the chance that it is NaN. A seed
    gives the same other cells at any value of either.
    """
    _check_sizes(n_samples, n_features, rank)
    _check_shares(spikes=spikes, missing=missing)
    rng = np.random.default_rng(random_state)
    scores = rng.exponential(size=(n_samples, rank))
    components = rng.exponential(size=(rank, n_features))
    X = scores @ components
    deviation = X.std()
    X = np.maximum(X + rng.normal(0, deviation / 4, X.shape), 0)
    outliers = _add_gross_errors(X, spikes, 5 * deviation, 15 * deviation, rng)
    return _with_missing(Problem(X, scores, components, outliers), missing, rng)


def make_ratings(
    n_samples: int = 1000,
    n_features: int = 1700,
    rank: int = 5,
    *,
    density: float = 0.05,
    random_state: _Seed = None,
) -> Problem:
    """Return sparse ratings from 1 to 5, of which a share `density` is stored and the rest missing.

    A rating is 3.4, plus a row and a column offset (deviation 0.4 each), a low-rank part (0.7) and
    Gaussian noise (0.5), rounded and clipped. The offsets are two more factors after the first
    `rank`: the rows' offsets against a component of ones, then scores of one against the columns'.
    """
    _check_sizes(n_samples, n_features, rank)
    _check_shares(density=density)
    rng = np.random.default_rng(random_state)
    tastes = rng.normal(0, 0.7 / np.sqrt(rank), (n_samples, rank))
    traits = rng.standard_normal((rank, n_features))
    scores = np.column_stack([tastes, rng.normal(0, 0.4, n_samples), np.ones(n_samples)])
    components = np.vstack([traits, np.ones(n_features), rng.normal(3.4, 0.4, n_features)])
    X = _sample_cells(scores, components, density, rng)
    X.data = np.clip(np.round(X.data + rng.normal(0, 0.5, X.nnz)), 1, 5)
    return Problem(X, scores, components, None)


def make_sparse(
    n_samples: int = 10_000,
    n_features: int = 2000,
    rank: int = 20,
    *,
    density: float = 0.01,
    unstored: str = "zero",
    random_state: _Seed = None,
) -> Problem:
    """Return a sparse matrix with non-negative factors. No dense matrix is formed.

    With ``unstored="zero"``, X holds Poisson counts whose means are the truth, like words in
    documents on a few topics. `density` is the mean count of a cell, so a little less than that
    share is stored. With ``unstored="missing"``, X holds that share of the cells of a product of
    exponential factors, with Gaussian noise of a quarter of the signal's standard deviation.
    """
    _check_sizes(n_samples, n_features, rank)
    _check_shares(density=density)
    if unstored not in ("zero", "missing"):
        raise ValueError(f"unstored must be 'zero' or 'missing', got {unstored!r}")
    rng = np.random.default_rng(random_state)
    if unstored == "missing":
        scores = rng.exponential(size=(n_samples, rank))
        components = rng.exponential(size=(rank, n_features))
        X = _sample_cells(scores, components, density, rng)
        # A product of two unit exponentials has variance 3.
        X.data += rng.normal(0, np.sqrt(3 * rank) / 4, X.nnz)
        return Problem(X, scores, components, None)

    # Each factor contributes a Poisson number of counts, each in a random row and column.
    row_chances = rng.dirichlet(np.full(n_samples, 0.2), rank)
    components = rng.dirichlet(np.full(n_features, 0.2), rank)
    mean_count = density * n_samples * n_features / rank
    counts = rng.poisson(mean_count, rank)
    rows, columns = (
        np.concatenate([rng.choice(len(p), n, p=p) for p, n in zip(chances, counts, strict=True)])
        for chances in (row_chances, components)
    )
    X = _csr(np.ones(len(rows)), rows, columns, (n_samples, n_features))
    return Problem(X, mean_count * row_chances.T, components, None)


def make_picture(*, missing: float = 0.2, random_state: _Seed = None) -> Problem:
    """Return a 320 x 480 grey picture of woven cloth, with text over it and missing pixels.

    The truth has rank 8, and lies between 0 (black) and 1 (white). The text is white and marked in
    `outliers`, the other pixels have noise of deviation 0.01, and `missing` is the chance that a
    pixel is NaN.
    """
    _check_shares(missing=missing)
    rng = np.random.default_rng(random_state)
    scores, components = plaid_factors()
    text = text_mask()
    X = np.where(text, 1.0, scores @ components + rng.normal(0, 0.01, text.shape))
    return _with_missing(Problem(X, scores, components, text), missing, rng)


def _draw_noise(
    noise: str, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[_Matrix, _Mask]:
    """Return the additive noise, and the mask of its gross errors."""
    if noise in ("outliers", "clean_cells"):
        errors = rng.normal(0, 0.1 if noise == "outliers" else 0, shape)
        return errors, _add_gross_errors(errors, 0.1, -10, 10, rng)
    if noise == "spikes":
        errors = rng.normal(0, 0.25, shape)
        return errors, _add_gross_errors(errors, 0.1, 5, 15, rng)
    if noise == "mixture":
        part = rng.choice(4, shape, p=[0.45, 0.15, 0.2, 0.2])
        uniform = rng.uniform(-1, 1, shape)
        errors = np.choose(part, [0.0, rng.normal(0.05, 0.25, shape), 5 * uniform, 2 * uniform])
        return errors, part >= 2

    if noise == "student_t":
        errors = 0.25 * rng.standard_t(3, shape)
    elif noise == "rayleigh":
        errors = rng.rayleigh(2, shape) - 2
    elif noise == "exponential":
        errors = rng.exponential(size=shape)
    else:
        errors = rng.normal(0, 0.25, shape)
    return errors, np.zeros(shape, dtype=bool)


def _add_gross_errors(
    X: _Matrix, share: float, low: float, high: float, rng: np.random.Generator
) -> _Mask:
    """Add U[low, high] to a share of X in place, with draws that do not depend on the share."""
    hit = rng.random(X.shape) < share
    X[hit] += rng.uniform(low, high, X.shape)[hit]
    return hit


def _with_missing(problem: Problem, missing: float, rng: np.random.Generator) -> Problem:
    if missing > 0:
        hidden = rng.random(problem.X.shape) < missing
        problem.X[hidden] = np.nan
        if problem.outliers is not None:
            problem.outliers[hidden] = False
    return problem


def _sample_cells(
    scores: _Matrix, components: _Matrix, density: float, rng: np.random.Generator
) -> sparse.csr_array:
    """Return a uniformly drawn share of the cells of ``scores @ components``."""
    shape = len(scores), components.shape[1]
    size = shape[0] * shape[1]
    rows, columns = np.divmod(rng.choice(size, round(density * size), replace=False), shape[1])
    values = np.zeros(len(rows))
    for score, component in zip(scores.T, components, strict=True):
        values += score[rows] * component[columns]
    return _csr(values, rows, columns, shape)


def _csr(
    values: _Matrix, rows: NDArray[np.int64], columns: NDArray[np.int64], shape: tuple[int, int]
) -> sparse.csr_array:
    """Sum repeated cells. Indices get 32 bits where they fit, as much of scikit-learn requires."""
    index = np.int32 if max(shape) < 2**31 else np.int64
    return sparse.csr_array((values, (rows.astype(index), columns.astype(index))), shape=shape)


def _check_sizes(n_samples: int, n_features: int, rank: int, least_rank: int = 1) -> None:
    sizes = ("n_samples", n_samples, 1), ("n_features", n_features, 1), ("rank", rank, least_rank)
    for name, value, least in sizes:
        if not isinstance(value, Integral) or value < least:
            raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}")
    if rank > min(n_samples, n_features):
        raise ValueError(
            f"a {n_samples} x {n_features} matrix cannot have rank {rank}; "
            f"pass a rank of at most {min(n_samples, n_features)}"
        )


def _check_shares(**shares: float) -> None:
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise ValueError(f"{name} is a share of the cells, from 0 to 1; got {share!r}")
