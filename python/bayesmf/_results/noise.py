"""The noise that a fit learned."""

from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class NoiseCandidate:
    """How one noise model did on a sample of the matrix with a tenth of its cells held out.

    Attributes
    ----------
    family : str
    asymmetry : float
        Of its largest component.
    held_out_error : float
        The mean absolute error on the held-out cells, about its median.
    lower_bound : float
        For each cell of the sample.
    n_components : int
        The rank that it found there.
    vetoed : bool
        Whether the held-out cells ruled it out.
    """

    family: str
    asymmetry: float
    held_out_error: float
    lower_bound: float
    n_components: int
    vetoed: bool


@dataclass(frozen=True, eq=False)
class Noise:
    """The distribution of a cell of typical scale about the low-rank part, in the data's units.

    After a fit with `std`, it is that of a residual over its cell's `std`.
    The arrays have an entry for each component of the mixture, from narrow to wide.

    Attributes
    ----------
    family : str
        The `noise` that was fitted, never "auto".
    kinds : tuple of str
        Each "gaussian", "alamf" (in effect a shifted Gaussian) or "asymmetric_laplace".
    weights, means, scales, asymmetries : ndarray
        Each component's share of the cells, mean, standard deviation and tau.
    is_outlier : ndarray of bool
        Whether a component is far wider than the bulk of the noise.
    feature_scales : ndarray of shape (n_features,)
        The noise of a column is this mixture times its entry. Ones if columns have no scales.
    sample_scales : ndarray of shape (n_samples,)
        The same for the training rows, of which a stream keeps none. A cell's noise has both.
    candidates : tuple of NoiseCandidate
        The models that were compared, if the options left a choice.
    """

    family: str
    kinds: tuple[str, ...]
    weights: np.ndarray
    means: np.ndarray
    scales: np.ndarray
    asymmetries: np.ndarray
    is_outlier: np.ndarray
    feature_scales: np.ndarray
    candidates: tuple[NoiseCandidate, ...]
    sample_scales: np.ndarray

    @property
    def std(self) -> float:
        """The standard deviation of the whole mixture, outliers included."""
        spreads = np.hypot(self.scales, self.means - self.weights @ self.means)
        return float(np.hypot.reduce(np.sqrt(self.weights) * spreads))

    def pdf(self, residuals: ArrayLike) -> np.ndarray:
        """Return the mixture's density at these residuals."""
        residuals = np.asarray(residuals, dtype=np.float64)
        density = np.zeros(residuals.shape)
        parts = self.kinds, self.weights, self.means, self.scales, self.asymmetries
        with np.errstate(over="ignore", under="ignore"):
            for kind, weight, mean, scale, tau in zip(*parts, strict=True):
                if kind == "asymmetric_laplace":
                    length = scale / np.hypot(tau, 1 - tau)
                    loss = np.maximum(residuals / (1 - tau), -residuals / tau) / length
                else:
                    length = scale * np.sqrt(2 * np.pi)
                    loss = ((residuals - mean) / scale) ** 2 / 2
                density += weight * np.exp(-loss) / length
        return density

    def __repr__(self) -> str:
        shown = {name: getattr(self, name) for name in ("weights", "scales", "asymmetries")}
        lists = [f"{name}=[{', '.join(f'{x:.3g}' for x in a)}]" for name, a in shown.items()]
        return f"Noise(family={self.family!r}, {', '.join(lists)})"


def noise_of(model: dict[str, Any]) -> Noise:
    """Read the noise from the core's record of a model."""

    def listed(group: str, name: str) -> list[Any]:
        keys = (f"noise.{group}.{k}.{name}" for k in count())
        return [model[key] for key in takewhile(model.__contains__, keys)]

    fields = ("family", "asymmetry", "held_out_error", "lower_bound", "n_components", "vetoed")
    candidates = zip(*(listed("candidates", name) for name in fields), strict=True)
    return Noise(
        family=model["noise.family"],
        kinds=tuple(listed("components", "kind")),
        weights=np.array(listed("components", "weight")),
        means=np.array(listed("components", "mean")),
        scales=np.array(listed("components", "deviation")),
        asymmetries=np.array(listed("components", "asymmetry")),
        is_outlier=np.array(listed("components", "outlier"), dtype=bool),
        feature_scales=model["noise.feature_scales"][0].copy(),
        sample_scales=model["noise.sample_scales"][0].copy(),
        candidates=tuple(
            NoiseCandidate(family, tau, error, bound, int(rank), bool(vetoed))
            for family, tau, error, bound, rank, vetoed in candidates
        ),
    )
