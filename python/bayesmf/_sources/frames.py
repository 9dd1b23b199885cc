"""Input that carries names: frames of any library, AnnData, and `bayesmf.io.Matrix`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmf._sources.labels import is_counter, is_frame, labelled

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Named:
    """The parts of such an input. The values of a frame are a pandas frame."""

    values: Any
    row_labels: pd.Index | None = None
    column_labels: pd.Index | None = None
    unstored_missing: bool = False
    censored: Any = None


def _library(X: Any) -> str:
    return type(X).__module__.partition(".")[0]


def _is_arrow(X: Any) -> bool:
    return _library(X) == "pyarrow" and hasattr(X, "schema")


def _other_frame(X: Any) -> Any:
    """X in narwhals' wrapper if it is a frame, but not of pandas. Otherwise None."""
    if is_frame(X) or not hasattr(X, "columns"):
        return None
    import narwhals.stable.v1 as narwhals

    frame = narwhals.from_native(X, eager_only=True, pass_through=True)
    return None if frame is X else frame


def tables_in(X: Any) -> Mapping[Any, Any] | None:
    """The views of X, if it is a mapping of tables or a MuData."""
    if _library(X) == "mudata":
        return X.mod
    # Sparse dictionaries of keys and groups of stored arrays are mappings too.
    return X if isinstance(X, Mapping) and _library(X) not in ("scipy", "h5py", "zarr") else None


def named(X: Any) -> Named:
    """Split X into its values and labels. An input without labels is returned as the values."""
    if isinstance(X, Named):
        return X
    if is_frame(X):
        return Named(X, X.index, X.columns)
    if hasattr(X, "obs_names") and hasattr(X, "var_names"):
        if X.X is None:
            raise ValueError(f"The AnnData has no X. Pass one of its layers, {list(X.layers)}.")
        # An AnnData that was given no names numbers its variables.
        return Named(X.X, X.obs_names, None if is_counter(X.var_names) else X.var_names)
    if hasattr(X, "unstored") and hasattr(X, "samples"):
        import pandas as pd

        has_labels = not all(isinstance(axis, pd.RangeIndex) for axis in (X.samples, X.features))
        rows, columns = (X.samples, X.features) if has_labels else (None, None)
        return Named(X.values, rows, columns, X.unstored == "missing", X.censored)
    if _library(X) == "xarray" and np.ndim(X) == 2:
        return Named(X.values, None, X.indexes.get(X.dims[1]))
    if _library(X) in ("dask", "dask_expr") and hasattr(X, "columns"):
        frame = X.compute()
    elif _is_arrow(X):
        frame = X.to_pandas()  # which tells a saved index from the columns
    elif (other := _other_frame(X)) is not None:
        import pandas as pd

        frame = pd.DataFrame({name: other[name].to_numpy() for name in other.columns})
    else:
        return Named(X)
    return Named(frame, frame.index, frame.columns)


def as_pandas(X: Any) -> Any:
    """A dense input that has names as a pandas frame. Anything else gives its values."""
    parts = named(X)
    if isinstance(parts.values, np.ndarray):
        return labelled(parts.values, parts.row_labels, parts.column_labels)
    return parts.values


def in_kind_of(X: Any, result: Any) -> Any:
    """A pandas result as a polars or Arrow frame, if X is one."""
    if _is_arrow(X):
        table = type(X).from_pandas(result)  # the index is a column again, if it was one in X
        same_columns = sorted(table.schema.names) == sorted(set(X.schema.names))
        return table.select(X.schema.names) if same_columns else table
    other = _other_frame(X)
    if other is None or not is_frame(result):
        return result
    import narwhals.stable.v1 as narwhals

    columns = {str(name): np.asarray(cells) for name, cells in result.items()}
    return narwhals.from_dict(columns, backend=other.implementation).to_native()
