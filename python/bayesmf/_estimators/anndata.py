"""Fit an AnnData object, and store the result where scanpy keeps that of a PCA."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesmf._estimators.factorization import Factorization
from bayesmf._estimators.robust import RobustMF
from bayesmf._results.residuals import has_feature_scales, has_sample_scales
from bayesmf._sources.design import covariate_frame
from bayesmf._sources.frames import Named
from bayesmf._sources.labels import is_counter, matched
from bayesmf._sources.sides import aligned


def _feature_mask(adata: Any, mask_var: Any) -> np.ndarray:
    if mask_var is None:
        return np.ones(adata.n_vars, dtype=bool)
    if isinstance(mask_var, str):
        if mask_var not in adata.var:
            raise ValueError(f"mask_var={mask_var!r} is not among {list(adata.var)} in adata.var.")
        mask_var = adata.var[mask_var]
    elif isinstance(mask_var, pd.Series):
        mask_var = matched(mask_var.to_frame().T, adata.var_names, 1, "mask_var").iloc[0]
    mask = np.asarray(mask_var)
    if mask.dtype != bool or mask.shape != (adata.n_vars,) or not mask.any():
        raise ValueError(
            f"mask_var must be True or False for each of the {adata.n_vars} variables, "
            "and True for at least one."
        )
    return mask


def _matrix(adata: Any, layer: str | None, mask: np.ndarray) -> Any:
    if layer is not None and layer not in adata.layers:
        raise ValueError(f"layer={layer!r} is not among {list(adata.layers)} in adata.layers.")
    if layer is None and adata.isbacked and not mask.all():
        raise ValueError("adata.X is on disk, so mask_var needs adata.to_memory() first.")
    X = adata.X if layer is None else adata.layers[layer]
    if X is None:
        raise ValueError(f"adata.X is empty. Pass one of {list(adata.layers)} as layer.")
    X = X if mask.all() else X[:, np.flatnonzero(mask)]
    return np.asarray(X) if isinstance(X, np.ndarray) and not np.ma.isMaskedArray(X) else X


def _check_request(adata: Any, model: Any, key_added: object) -> None:
    """Refuse now what would otherwise fail only after the fit."""
    if not all(hasattr(adata, name) for name in ("obsm", "varm", "uns")):
        raise TypeError(f"adata must be an AnnData object, not {type(adata).__name__}.")
    if not isinstance(model, Factorization):
        raise TypeError(
            f"model must be an estimator of bayesmf, such as RobustMF(), not {model!r}."
        )
    if not isinstance(key_added, str) or not key_added or "/" in key_added:
        raise ValueError(f"key_added is {key_added!r}, but must be a name without '/'.")
    if adata.is_view and adata.isbacked:
        raise ValueError("A view of a file cannot hold a result. Pass adata.to_memory().")


def _side_data(adata: Any, mask: np.ndarray, **given: Any) -> dict[str, Any]:
    sides = {name: side for name, side in given.items() if side is not None}
    for name, side in sides.items():
        if name != "covariates":
            sides[name] = (
                _matrix(adata, side, mask)
                if isinstance(side, str)
                else aligned(side, name, adata.shape, adata.obs_names, adata.var_names)[:, mask]
            )
        elif isinstance(side, str) or (isinstance(side, list) and len(side) != adata.n_obs):
            columns = [side] if isinstance(side, str) else side
            if absent := [column for column in columns if column not in adata.obs]:
                raise ValueError(
                    f"The covariate {absent[0]!r} is not among {list(adata.obs)} in adata.obs."
                )
            sides[name] = adata.obs[columns]
        else:
            sides[name] = covariate_frame(side, adata.n_obs, adata.obs_names)
    return sides


def _storable(value: Any) -> Any:
    """A parameter in a form that H5AD can hold."""
    if isinstance(value, str | int | float | np.generic):
        return value
    if isinstance(value, tuple) and not all(isinstance(part, Real) for part in value):
        return {
            side: _storable(part)
            for side, part in zip(("low", "high"), value, strict=True)
            if part is not None
        }
    if isinstance(value, tuple | list | np.ndarray | pd.DataFrame | pd.Series):
        return np.asarray(value)
    return str(value)


def _store_scales(adata: Any, model: Any, mask: np.ndarray, column: str) -> None:
    """Store the noise scales that the model has, and remove those of an earlier fit."""
    for table in adata.obs, adata.var:
        if column in table:
            del table[column]
    if has_sample_scales(model):
        adata.obs[column] = np.array(model.noise_.sample_scales)
    if has_feature_scales(model):
        scales = np.full(adata.n_vars, np.nan)
        scales[mask] = model.noise_.feature_scales
        adata.var[column] = scales


def fit_anndata(
    adata: Any,
    model: Any = None,
    *,
    layer: str | None = None,
    mask_var: Any = None,
    key_added: str = "bayesmf",
    std: Any = None,
    censored: Any = None,
    covariates: Any = None,
) -> Any:
    """Fit a model to an AnnData object, and store the result in it.

    With the default key, the scores go to ``adata.obsm["X_bayesmf"]``, the components to
    ``adata.varm["bayesmf"]``, their deviations to the same keys with ``_std`` added, and the
    settings, variance explained and noise to ``adata.uns["bayesmf"]``. Noise scales of cells
    or of variables, if the model has them, go to the column ``"bayesmf_noise_scale"`` of
    ``adata.obs`` or ``adata.var``. If the fit fails, `adata` is unchanged.

    Parameters
    ----------
    adata : anndata.AnnData
        Cells in rows. A sparse matrix stays sparse, and a backed one is read block by block.
    model : estimator, optional
        The model to fit; ``RobustMF()`` by default.
    layer : str, optional
        Fit this layer in place of ``adata.X``.
    mask_var : str or boolean array of shape (n_vars,), optional
        Fit only these variables, or those marked in this column of ``adata.var``, such as
        ``"highly_variable"``. The others get weights of zero.
    key_added : str
        The name under which the result is stored.
    std, censored : str or array-like, optional
        As in the model's `fit`, or the name of a layer.
    covariates : str, list of str or DataFrame, optional
        As in the model's `fit`, or columns of ``adata.obs``. Their effects go to
        ``adata.varm["bayesmf_effects"]``.

    Returns
    -------
    estimator
        The fitted model.
    """
    model = RobustMF() if model is None else model
    _check_request(adata, model, key_added)
    mask = _feature_mask(adata, mask_var)
    names = None if is_counter(adata.var_names) else adata.var_names[mask]
    X = Named(_matrix(adata, layer, mask), None, names)
    model.fit(X, **_side_data(adata, mask, std=std, censored=censored, covariates=covariates))
    scores, scores_std = model._scores_after_fit(X)

    for suffix, rows, columns in (
        ("", scores, model.components_),
        ("_std", scores_std, model.components_std_),
    ):
        weights = np.zeros((adata.n_vars, model.n_components_), dtype=columns.dtype)
        weights[mask] = columns.T
        adata.obsm[f"X_{key_added}{suffix}"] = np.array(rows)
        adata.varm[f"{key_added}{suffix}"] = weights
    adata.varm.pop(f"{key_added}_effects", None)
    if covariates is not None:
        effects = pd.DataFrame(0.0, adata.var_names, model.covariate_names_)
        effects.loc[mask] = model.covariate_effects_.T
        adata.varm[f"{key_added}_effects"] = effects
    _store_scales(adata, model, mask, f"{key_added}_noise_scale")
    settings = {**model.get_params(), "layer": layer, "mask_var": mask_var}
    if not isinstance(mask_var, str | None):
        settings["mask_var"] = mask
    adata.uns[key_added] = {
        "model": type(model).__name__,
        "params": {name: _storable(value) for name, value in settings.items() if value is not None},
        "component_names": np.array(model.component_names_, dtype=object),
        "variance_ratio": np.array(model.explained_variance_ratio_),
        "noise": model._noise_summary(),
    }
    return model
