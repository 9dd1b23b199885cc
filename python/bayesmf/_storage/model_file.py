"""A fitted estimator's contents, and their form in a file. See docs/model-file.md."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from bayesmf._results.factors import Fitted
from bayesmf._sources.design import Design
from bayesmf._sources.labels import labelled
from bayesmf._sources.views import Views
from bayesmf._storage import archive, labels
from bayesmf._storage.migration import VERSION, upgraded, with_later_parameters
from bayesmf._version import __version__

KIND = "bayesmf model"
_PLAIN_LISTS = ("detection_limits", "categorical", "period", "views")


@dataclass(frozen=True)
class Contents:
    estimator: str
    parameters: dict[str, Any]
    fitted: Fitted
    stream: dict[str, Any] = field(default_factory=dict)  # the core's StreamMemory
    notes: dict[str, Any] = field(default_factory=dict)


def _storable(name: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if value is None or isinstance(value, str | int | float) or name in _PLAIN_LISTS:
        return value
    if isinstance(value, Real):
        return float(value)
    if name == "random_state":
        return None  # a generator; the seed that was drawn from it is kept
    return [int(n) for n in value] if name == "outlier_grid" else np.asarray(value, np.float64)


def write(path: archive.FilePath, contents: Contents) -> None:
    fitted = contents.fitted
    header: dict[str, Any] = {
        "format": KIND,
        "version": VERSION,
        "written_by": __version__,
        "estimator": contents.estimator,
        "dtype": fitted.dtype,
        "seed": fitted.seed,
        "row_labels": labels.encode(fitted.row_labels),
        "column_labels": labels.encode(fitted.column_labels),
        "known_names": fitted.known_names,
        "covariates": fitted.design and asdict(fitted.design),
        "views": fitted.views and asdict(fitted.views),
        "censored": fitted.had_censored,
        "notes": contents.notes,
    }
    parameters = {name: _storable(name, value) for name, value in contents.parameters.items()}
    arrays: dict[str, np.ndarray] = {}
    for name, record in (
        ("parameters", parameters),
        ("model", fitted.model),
        ("stream", contents.stream),
    ):
        header[name], part = archive.split(record, f"{name}.")
        arrays.update(part)
    archive.write(path, header, arrays.items())


def read(reader: archive.Reader) -> Contents:
    header = reader.header
    parameters, model, stream = (
        archive.joined(reader, header[name], f"{name}.")
        for name in ("parameters", "model", "stream")
    )
    model, stream = upgraded(header["version"], header["estimator"], model, stream)
    parameters = with_later_parameters(header["estimator"], parameters)
    for pair in "outlier_grid", "detection_limits":
        if isinstance(parameters.get(pair), list):
            parameters[pair] = tuple(parameters[pair])
    rows, columns = labels.decode(header["row_labels"]), labels.decode(header["column_labels"])
    names, design = header.get("known_names"), header.get("covariates")
    if names and parameters.get("known_components") is not None:
        parameters["known_components"] = labelled(parameters["known_components"], names, columns)
    fitted = Fitted(
        model,
        np.dtype(header["dtype"]).name,
        int(header["seed"]),
        rows,
        columns,
        known_names=names,
        design=design and Design(**design),
        had_censored=bool(header.get("censored")),
        views=Views(**header["views"]) if header.get("views") else None,
    )
    return Contents(header["estimator"], parameters, fitted, stream, header["notes"])
