"""A fitted estimator's contents, and their form in a file. See docs/model-file.md."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmf import __version__, _archive, _labels
from bayesmf._factor import Factor, factor_of, with_factor

if TYPE_CHECKING:
    import pandas as pd

KIND = "bayesmf model"
VERSION = 1


@dataclass(frozen=True)
class Fitted:
    """All that an estimator has learned. It is replaced whole, so a failure changes nothing."""

    model: dict[str, Any]  # the core's Posterior, as a record
    dtype: str
    seed: int
    row_labels: pd.Index | None = None
    column_labels: pd.Index | None = None
    lazy_scores: Factor | None = None  # of a Dask array. The model's own are then empty.

    @property
    def scores(self) -> Factor:
        return self.lazy_scores or factor_of(self.model, "scores")

    def gathered(self) -> Fitted:
        """Return the same fit with its scores in this process."""
        if self.lazy_scores is None:
            return self
        from bayesmf._dask.lazy import computed

        model = with_factor(self.model, "scores", computed(self.lazy_scores))
        return replace(self, model=model, lazy_scores=None)


@dataclass(frozen=True)
class Contents:
    estimator: str
    parameters: dict[str, Any]
    fitted: Fitted
    stream: dict[str, Any] = field(default_factory=dict)  # the core's StreamMemory
    notes: dict[str, Any] = field(default_factory=dict)


def _storable(name: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if name == "random_state":
        return None  # a generator; the seed that was drawn from it is kept
    return [int(n) for n in value] if name == "outlier_grid" else np.asarray(value, np.float64)


def write(path: _archive.FilePath, contents: Contents) -> None:
    fitted = contents.fitted.gathered()
    header: dict[str, Any] = {
        "format": KIND,
        "version": VERSION,
        "written_by": __version__,
        "estimator": contents.estimator,
        "dtype": fitted.dtype,
        "seed": fitted.seed,
        "row_labels": _labels.encode(fitted.row_labels),
        "column_labels": _labels.encode(fitted.column_labels),
        "notes": contents.notes,
    }
    parameters = {name: _storable(name, value) for name, value in contents.parameters.items()}
    arrays: dict[str, np.ndarray] = {}
    for name, record in (
        ("parameters", parameters),
        ("model", fitted.model),
        ("stream", contents.stream),
    ):
        header[name], part = _archive.split(record, f"{name}.")
        arrays.update(part)
    _archive.write(path, header, arrays.items())


def read(reader: _archive.Reader) -> Contents:
    header = reader.header
    parameters, model, stream = (
        _archive.joined(reader, header[name], f"{name}.")
        for name in ("parameters", "model", "stream")
    )
    if isinstance(parameters.get("outlier_grid"), list):
        parameters["outlier_grid"] = tuple(parameters["outlier_grid"])
    rows, columns = _labels.decode(header["row_labels"]), _labels.decode(header["column_labels"])
    fitted = Fitted(model, np.dtype(header["dtype"]).name, int(header["seed"]), rows, columns)
    return Contents(header["estimator"], parameters, fitted, stream, header["notes"])
