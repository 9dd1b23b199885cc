"""How a factorization holds its fit: the attributes, the saved form, and the noise."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from bayesmf._estimators.inputs import MatrixEstimator
from bayesmf._estimators.settings import matched_priors
from bayesmf._estimators.warnings import warn_of_rank
from bayesmf._native import core
from bayesmf._native.records import Factor, factor_of
from bayesmf._results.factors import Fitted
from bayesmf._results.noise import Noise, noise_of
from bayesmf._storage.model_file import Contents

_OF_SOME_FITS = {
    "feature_names_in_",
    "brightness_",
    "notes_",
    "explained_variance_by_view_",
    "n_samples_by_view_",
    "inclusion_probability_",
}


class FactorModel(MatrixEstimator):
    """An estimator whose fit is scores and components."""

    _components_sum_to_one: ClassVar[bool] = False
    _comparable_unit: ClassVar[str] = ""  # in words, what `_comparable` does to a residual

    # Declared for type checkers. `_attributes` gives the values.
    n_components_: int
    n_samples_seen_: int
    n_missing_: int
    components_: np.ndarray
    components_std_: np.ndarray
    component_names_: list[str]
    explained_variance_ratio_: np.ndarray
    noise_: Noise
    lower_bound_: float
    lower_bounds_: np.ndarray
    n_iter_: int
    converged_: bool

    def _contents(self, notes: dict[str, Any]) -> Contents:
        contents = super()._contents(notes)
        # The file keeps no labels of a prior, so a prior is put in the order of the data.
        priors = matched_priors(self, self._fitted)
        parameters = {name: priors.get(name, own) for name, own in contents.parameters.items()}
        if self._fitted.unstored_missing:
            parameters["unstored"] = "missing"
        return replace(contents, parameters=parameters)

    def _restore(self, contents: Contents) -> None:
        core.check_model(contents.fitted.model)
        self._adopt(contents.fitted)
        for name, values, size in (
            ("row labels", contents.fitted.row_labels, len(contents.fitted.scores["mean"])),
            ("column labels", contents.fitted.column_labels, self.n_features_in_),
            ("explained variances", self.explained_variance_ratio_, self.n_components_),
        ):
            if values is not None and len(values) != size:
                raise ValueError(f"it has {len(values)} {name} where {size} are needed")
        self.notes_ = contents.notes

    def _adopt(self, fitted: Fitted, **more: Any) -> None:
        """Set all attributes in one update, so that another thread never sees two fits mixed."""
        attributes = self._attributes(fitted)
        self.__dict__.update(attributes, _fitted=fitted, **more)
        for stale in _OF_SOME_FITS - {*attributes, *more}:
            self.__dict__.pop(stale, None)

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        model, dtype = fitted.model, fitted.dtype
        rank = int(model["n_components"])
        components = factor_of(model, "components")
        spread = core.component_deviations(model).reshape(len(components["mean"]), rank)
        known = fitted.known_names or []
        bounds = model["lower_bounds"][0].copy()
        attributes = {
            "n_components_": rank,
            "n_features_in_": len(components["mean"]),
            "n_samples_seen_": int(model["data.n_samples"]),
            "n_missing_": int(model["data.n_missing"]),
            "components_": np.array(components["mean"][:, :rank].T, dtype, order="C"),
            "components_std_": np.array(spread.T, dtype, order="C"),
            "component_names_": [*known, *(f"component_{k + 1}" for k in range(len(known), rank))],
            "explained_variance_ratio_": model["explained_variance_ratio"][0].astype(dtype),
            "noise_": noise_of(model),
            "lower_bound_": float(bounds[-1]),
            "lower_bounds_": bounds,
            "n_iter_": len(bounds),
            "converged_": bool(model["converged"]),
        }
        labels = fitted.column_labels
        if labels is not None and all(isinstance(label, str) for label in labels):
            attributes["feature_names_in_"] = np.array(labels, dtype=object)
        return attributes

    def _warn_of_rank(self) -> None:
        if self.n_components == "auto":
            most = min(self.n_samples_seen_, self.n_features_in_)
            known = int(self._fitted.model["n_known"])
            if self.n_components_ > known or not (known or self._fitted.design):
                warn_of_rank(self.n_components_ - known, self.max_components, most)

    def _training_scores(self) -> Factor:
        raise ValueError(f"{type(self).__name__} keeps no training rows. Pass the rows as X.")

    def _comparable(self, residuals: np.ndarray, fitted: np.ndarray, columns: Any) -> np.ndarray:
        """Return the residuals with any dependence of their size on the fitted value removed."""
        return residuals

    def _cell_errors(self, observed: np.ndarray, fitted: np.ndarray, std: np.ndarray) -> np.ndarray:
        """Return the loss by which predictions are judged, at cells with this scale of noise."""
        return np.abs(fitted - observed) / std

    def _variance_law(self) -> str:
        """In words, how the noise's variance depends on the fitted value, if it does."""
        return ""

    def _noise_summary(self) -> dict[str, Any]:
        noise = self.noise_
        return {
            "family": noise.family,
            "weights": noise.weights.copy(),
            "scales": noise.scales.copy(),
        }
