"""What RobustMF and BayesianNMF share: a learned noise model for continuous values."""

from numbers import Integral, Real
from typing import Any

from bayesmf._estimators.batch import BatchFactorization
from bayesmf._estimators.knowledge import detection_limits, known_components
from bayesmf._estimators.settings import (
    SCALES,
    Settings,
    common_settings,
    number,
    screen_setting,
    word,
)
from bayesmf._estimators.warnings import warn_of_cost, warn_of_units
from bayesmf._native import core
from bayesmf._results.residuals import has_feature_scales, has_sample_scales, has_std
from bayesmf._sources.protocol import Source


class ContinuousFactorization(BatchFactorization):
    """The base of RobustMF and BayesianNMF."""

    def _settings(self, matrix: Source) -> Settings:
        low, high = detection_limits(self.detection_limits, matrix.shape[1], matrix.column_labels)
        return {
            **common_settings(self),
            "known_components": known_components(self.known_components, matrix.column_labels)[0],
            "detection_limits.low": low,
            "detection_limits.high": high,
            "missingness": word(self, "missingness", "random", "low"),
            "noise": self._noise(),
            "asymmetry": number(self, "asymmetry", Real, "auto"),
            "n_noise_components": number(self, "n_noise_components", Integral),
            "alpha": number(self, "alpha"),
            "scale": self._scale(),
            "screen": screen_setting(self),
        }

    def _noise(self, *unset: None) -> str:
        return word(self, "noise", *core.noise_families(), *unset)

    def _scale(self, *unset: None) -> str:
        return word(self, "scale", "auto", *SCALES, *unset)

    def _chosen_parameters(self) -> dict[str, Any]:
        chosen = {**super()._chosen_parameters(), "noise": self.noise_.family}
        chosen["screen"] = bool(self._fitted.model["screens"])
        if self._scale() == "auto":
            chosen["scale"] = SCALES[has_feature_scales(self) + 2 * has_sample_scales(self)]
        if self._outlier_grid == "matrix":
            chosen["outlier_grid"] = None  # rows that were neighbours no longer are
        elif self._outlier_grid is not None and chosen["noise"] == "gaussian":
            chosen["noise"] = "auto"  # which separates a foreground
        return chosen

    def _warn_of_cost(self, matrix: Source) -> None:
        if not matrix.is_sparse:
            return
        if self.missingness == "low":
            warn_of_cost(matrix.shape, 'missingness="low"', "Leave it out to save that.")
        elif self.unstored == "zero" and self.detection_limits is not None:
            warn_of_cost(matrix.shape, "detection_limits", "Leave it out to save that.")
        elif self._outlier_grid is not None:
            warn_of_cost(matrix.shape, "outlier_grid", "Leave it out to save that.")
        elif self.unstored == "zero" and self._noise() not in ("auto", "gaussian"):
            cure = 'With noise="gaussian", only the stored cells cost time.'
            warn_of_cost(matrix.shape, f'noise="{self.noise}"', cure)
        elif self.unstored == "zero" and self.scale in ("samples", "both"):
            cure = 'Pass scale="features" to save that.'
            warn_of_cost(matrix.shape, f'scale="{self.scale}"', cure)
        else:
            self._warn_of_stored_nan(matrix)

    def _warn_of_values(self) -> None:
        if self._scale() in ("global", "samples") and not has_std(self):
            warn_of_units(self._fitted.model)
