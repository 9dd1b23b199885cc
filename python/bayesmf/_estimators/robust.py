"""Real-valued factors under any noise."""

from numbers import Integral
from typing import Any

import numpy as np

from bayesmf._estimators.batch import BatchFactorization
from bayesmf._estimators.settings import Settings, batch_settings, word
from bayesmf._results.factors import Fitted
from bayesmf._storage.archive import FilePath


class RobustMF(BatchFactorization):
    """Bayesian low-rank factorization that learns the rank and the noise.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The rank. An integer is kept exactly; components that the data do not support are zero.
    max_components : int, optional
        The cap of the automatic rank, by default min(50, n_samples, n_features).
    noise : {"auto", "gaussian", "gaussian_mixture", "alamf", "asymmetric_laplace"}, default="auto"
        The family of the noise. "auto" races them on a sample. "alamf" is ALAMF as published.
    asymmetry : float or "auto", default="auto"
        tau in (0, 1), for the skewed families. Below 0.5 the right tail is heavier.
    center : {None, "features", "both"}, optional
        Offsets to learn inside the model: for each column, or for each column and each row.
    scale : {"global", "features"}, default="global"
        "features" learns a noise scale for each column, for columns in different units.
    outlier_grid : (height, width) or "matrix", optional
        For images, whose outliers come in patches: the shape of the image in each row, or
        "matrix" if X is one image.
    unstored : {"zero", "missing"}, default="zero"
        What a cell is that a sparse matrix does not store.
    n_noise_components : int, default=4
        How many components a noise mixture begins with. They are pruned and merged.
    a0, b0, a1, b1 : float
        The shape and rate of the Gamma priors on the precision of the noise (0) and of a factor
        (1), for X divided by its robust scale.
    alpha : float, default=1.0
        The concentration of the stick-breaking prior on the noise components.
    n_init : int, default=1
        The number of starts. The one with the highest bound is kept.
    max_iter : int, default=500
        The most iterations of one start.
    tol : float, default=1e-5
        The fit ends when an iteration gains less than this for each observed cell.
    n_jobs : int, optional
        The number of threads. None uses the cores that this process may use.
    random_state : int, RandomState or Generator, optional
        The same integer and thread count give the same bits.
    verbose : int, default=0
        Whether to show progress on standard error.
    checkpoint : path, optional
        A file in which the fit saves its state as it goes, and from which it goes on if the file
        exists. The file is kept when the fit ends. One of other data or options is refused.

    Attributes
    ----------
    components_, components_std_ : ndarray of shape (n_components_, n_features)
        The posterior means and deviations, in order of explained variance.
    n_components_ : int
    explained_variance_ratio_ : ndarray of shape (n_components_,)
    noise_ : Noise
    scores_, scores_std_ : ndarray of shape (n_samples, n_components_)
        Of the training rows.
    lower_bound_, lower_bounds_, n_iter_, converged_
        The bound on the log evidence, at the end and after each iteration.
    feature_offsets_, sample_offsets_ : ndarray of shape (n_features,) and (n_samples,)
        Zeros unless `center` asks for them.

    Examples
    --------
    >>> from bayesmf import RobustMF
    >>> from bayesmf.datasets import make_low_rank
    >>> X = make_low_rank(200, 100, 3, noise="outliers", missing=0.2, random_state=0).X
    >>> model = RobustMF(random_state=0).fit(X)
    >>> model.n_components_, model.noise_.family
    (3, 'gaussian_mixture')
    """

    _saved_as = "RobustMF"
    _core_name = "robust"

    feature_offsets_: np.ndarray
    sample_offsets_: np.ndarray

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        max_components: int | None = None,
        noise: str = "auto",
        asymmetry: float | str = "auto",
        center: str | None = None,
        scale: str = "global",
        outlier_grid: tuple[int, int] | str | None = None,
        unstored: str = "zero",
        n_noise_components: int = 4,
        a0: float = 1e-4,
        b0: float = 1e-10,
        a1: float = 1e-3,
        b1: float = 1e-6,
        alpha: float = 1.0,
        n_init: int = 1,
        max_iter: int = 500,
        tol: float = 1e-5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        checkpoint: FilePath | None = None,
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.noise = noise
        self.asymmetry = asymmetry
        self.center = center
        self.scale = scale
        self.outlier_grid = outlier_grid
        self.unstored = unstored
        self.n_noise_components = n_noise_components
        self.a0 = a0
        self.b0 = b0
        self.a1 = a1
        self.b1 = b1
        self.alpha = alpha
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.checkpoint = checkpoint

    def _settings(self) -> Settings:
        center = word(self, "center", None, "features", "both")
        return {**batch_settings(self), "center": center, **_grid_settings(self.outlier_grid)}

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        rank = int(fitted.model["n_components"])

        def offsets(means: np.ndarray, coordinate: int) -> np.ndarray:
            return means[:, coordinate : coordinate + 1].sum(axis=1).astype(fitted.dtype)

        return {
            **super()._attributes(fitted),
            "feature_offsets_": offsets(fitted.model["components.mean"], rank),
            "sample_offsets_": offsets(fitted.scores["mean"], rank + 1),
        }


def _grid_settings(grid: Any) -> Settings:
    if grid is None:
        return {}
    whole = isinstance(grid, str) and grid == "matrix"
    sizes = (0, 0) if whole else grid
    pair = np.array(sizes, dtype=object).shape == (2,)
    if not pair or not all(isinstance(size, Integral) for size in sizes):
        raise ValueError(
            f"outlier_grid is {grid!r}, but must be None, (height, width) or 'matrix'."
        )
    return {
        "outlier_grid.whole_matrix": whole,
        "outlier_grid.height": int(sizes[0]),
        "outlier_grid.width": int(sizes[1]),
    }
