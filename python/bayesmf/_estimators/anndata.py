"""Fit an AnnData object, and store the result where scanpy keeps that of a PCA."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmf._estimators.robust import RobustMF


def _feature_mask(adata: Any, mask_var: Any) -> np.ndarray:
    if mask_var is None:
        return np.ones(adata.n_vars, dtype=bool)
    if isinstance(mask_var, str):
        if mask_var not in adata.var:
            raise ValueError(f"mask_var={mask_var!r} is not among {list(adata.var)} in adata.var.")
        mask_var = adata.var[mask_var]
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


def _storable(value: Any) -> Any:
    """A parameter in a form that H5AD can hold."""
    if isinstance(value, str | int | float | np.generic):
        return value
    if isinstance(value, tuple | list | np.ndarray | pd.DataFrame):
        return np.asarray(value)
    return str(value)


def fit_anndata(
    adata: Any,
    model: Any = None,
    *,
    layer: str | None = None,
    mask_var: Any = None,
    key_added: str = "bayesmf",
) -> Any:
    """Fit a model to an AnnData object, and store the result in it.

    With the default key, the scores go to ``adata.obsm["X_bayesmf"]``, the components to
    ``adata.varm["bayesmf"]``, their deviations to the same keys with ``_std`` added, and the
    settings, variance explained and noise to ``adata.uns["bayesmf"]``. If the fit fails, `adata`
    is unchanged.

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

    Returns
    -------
    estimator
        The fitted model.
    """
    if not all(hasattr(adata, name) for name in ("obsm", "varm", "uns")):
        raise TypeError(f"adata must be an AnnData object, not {type(adata).__name__}.")
    mask = _feature_mask(adata, mask_var)
    X = _matrix(adata, layer, mask)
    model = (RobustMF() if model is None else model).fit(X)
    if hasattr(model, "scores_"):
        scores, scores_std = model.scores_, model.scores_std_
    else:
        scores, scores_std = model.transform(X, return_std=True)

    for suffix, rows, columns in (
        ("", scores, model.components_),
        ("_std", scores_std, model.components_std_),
    ):
        weights = np.zeros((adata.n_vars, model.n_components_), dtype=columns.dtype)
        weights[mask] = columns.T
        adata.obsm[f"X_{key_added}{suffix}"] = np.array(rows)
        adata.varm[f"{key_added}{suffix}"] = weights
    settings = {**model.get_params(), "layer": layer, "mask_var": mask_var}
    if not isinstance(mask_var, str | None):
        settings["mask_var"] = mask
    adata.uns[key_added] = {
        "model": type(model).__name__,
        "params": {name: _storable(value) for name, value in settings.items() if value is not None},
        "variance_ratio": np.array(model.explained_variance_ratio_),
        "noise": {
            "family": model.noise_.family,
            "weights": np.array(model.noise_.weights),
            "scales": np.array(model.noise_.scales),
        },
    }
    return model
