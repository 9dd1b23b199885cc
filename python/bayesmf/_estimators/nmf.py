"""Non-negative factors under any noise."""

from typing import Any

from numpy.typing import ArrayLike

from bayesmf._estimators.batch import BatchFactorization
from bayesmf._estimators.settings import Settings, batch_settings, prior_settings, word
from bayesmf._storage.archive import FilePath


class BayesianNMF(BatchFactorization):
    """Non-negative factorization with truncated Gaussian priors: TG-NMF.

    Missing and negative cells are welcome. Components that have priors of their own keep their
    places, instead of being ordered by explained variance.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The rank. An integer is kept exactly; components that the data do not support are zero.
    max_components : int, optional
        The cap of the automatic rank, by default min(50, n_samples, n_features).
    noise : {"auto", "gaussian", "gaussian_mixture", "alamf", "asymmetric_laplace"}
        The family of the noise. "auto" races them on a sample. "alamf" is ALAMF as published.
    asymmetry : float or "auto", default="auto"
        tau in (0, 1), for the skewed families. Below 0.5 the right tail is heavier.
    scale : {"global", "features"}, default="global"
        "features" learns a noise scale for each column, for columns in different units.
    unstored : {"zero", "missing"}, default="zero"
        What a cell is that a sparse matrix does not store.
    inference : {"variational", "map"}, default="variational"
        "map" gives point estimates with exact zeros, and no deviations.
    prior_mean : float or array-like of shape (n_components,) or (n_components, n_features)
        The location of the components' prior, in the units of `components_`.
    prior_precision : "auto", float or array-like of those shapes, default="auto"
        Its precision. "auto" is learned for each component if the mean is zero, and otherwise
        makes the prior as wide as the mean is large.
    score_prior_mean : float or array-like of shape (n_components,) or (n_samples, n_components)
        The location of the scores' prior. New rows get the average of the training rows'.
    score_prior_precision : "auto", float or array-like of those shapes, default="auto"
        Its precision.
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

    Examples
    --------
    >>> from bayesmf import BayesianNMF
    >>> from bayesmf.datasets import make_nonnegative
    >>> X = make_nonnegative(200, 100, 4, random_state=0).X
    >>> BayesianNMF(random_state=0).fit_transform(X).shape
    (200, 4)
    """

    _saved_as = "BayesianNMF"
    _core_name = "nmf"

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        max_components: int | None = None,
        noise: str = "gaussian",
        asymmetry: float | str = "auto",
        scale: str = "global",
        unstored: str = "zero",
        inference: str = "variational",
        prior_mean: ArrayLike = 0.0,
        prior_precision: ArrayLike | str = "auto",
        score_prior_mean: ArrayLike = 0.0,
        score_prior_precision: ArrayLike | str = "auto",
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
        self.scale = scale
        self.unstored = unstored
        self.inference = inference
        self.prior_mean = prior_mean
        self.prior_precision = prior_precision
        self.score_prior_mean = score_prior_mean
        self.score_prior_precision = score_prior_precision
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
        inference = word(self, "inference", "variational", "map")
        return {**batch_settings(self), **prior_settings(self), "inference": inference}
