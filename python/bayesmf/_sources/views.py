"""Views: tables of the same samples, side by side in one matrix."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayesmf._sources.frames import Named, named, tables_in
from bayesmf._sources.labels import is_counter, places_in, plain, positions_of
from bayesmf._sources.memory import Table, as_table
from bayesmf._sources.protocol import Source
from bayesmf._sources.sides import is_series

LEVELS = ["view", "feature"]  # of the column labels of joined tables


@dataclass(frozen=True)
class Views:
    names: list[Any]
    of_columns: list[int]  # places in `names`
    n_samples: list[int] | None  # that have a value in each view; counted only in a dense matrix

    @property
    def labels(self) -> list[Any]:
        return [self.names[place] for place in self.of_columns]


def is_joined(column_labels: Any) -> bool:
    return column_labels is not None and list(column_labels.names) == LEVELS


def parts_of(X: Any) -> Named:
    """Split X into its values and labels, after joining it if it is a mapping of tables."""
    tables = tables_in(X)
    return named(X) if tables is None else joined(tables)


def joined(tables: Mapping[Any, Any], fitted_columns: Any = None) -> Named:
    """Join the tables by their row labels. Fitted views that are not among them are missing."""
    import pandas as pd

    if not tables:
        raise ValueError("X has no views. Give a table for each, such as {'rna': frame}.")
    parts = {name: _dense(name, table) for name, table in tables.items()}
    if is_joined(fitted_columns):  # so that the order of the keys does not decide that of the rows
        known = fitted_columns.get_level_values("view").unique()
        parts = {name: parts[name] for name in known if name in parts} | parts
    samples = _all_samples(parts)
    features = {name: part.column_labels for name, part in parts.items()}
    if is_joined(fitted_columns):
        views, labels = (fitted_columns.get_level_values(level) for level in LEVELS)
        features = {name: labels[views == name] for name in views.unique()} | features
    pairs = [(name, label) for name, own in features.items() for label in own]
    columns = pd.MultiIndex.from_tuples(pairs, names=LEVELS)

    dtype = np.result_type(*(part.values for part in parts.values()))
    values = np.full((len(samples), len(columns)), np.nan, dtype)
    has_marks = any(part.censored is not None for part in parts.values())
    censored = np.zeros(values.shape, np.int8) if has_marks else None
    for name, part in parts.items():
        own = np.flatnonzero(columns.get_level_values("view") == name)
        cells = np.ix_(positions_of(part.row_labels, samples), own)
        values[cells] = part.values
        if censored is not None and part.censored is not None:
            censored[cells] = part.censored
    return Named(values, samples, columns, censored=censored)


def _dense(name: Any, table: Any) -> Any:
    import pandas as pd

    parts = named(table.to_frame() if is_series(table) else table)
    values = parts.values.to_memory() if hasattr(parts.values, "to_memory") else parts.values
    try:
        cells = as_table(values, "missing" if parts.unstored_missing else "zero").dense()
    except ValueError as error:
        raise ValueError(f"In the view {name!r}: {error}") from None
    rows, columns = (
        pd.RangeIndex(size) if labels is None else labels
        for labels, size in zip((parts.row_labels, parts.column_labels), cells.shape, strict=True)
    )
    return Named(cells, rows, columns, censored=parts.censored)


def _all_samples(parts: dict[Any, Any]) -> Any:
    """The labels of all views' rows, in the order in which they first appear."""
    samples = next(iter(parts.values())).row_labels
    most = max(len(part.row_labels) for part in parts.values())
    for name, part in parts.items():
        own = part.row_labels
        # Labels that a user typed as 1, 2, 3 may well be the samples' names.
        is_numbered = is_counter(own) and (str(own[0]) == "0" or hasattr(own, "step"))
        if is_numbered and len(own) < most:
            raise ValueError(
                f"The view {name!r} has fewer rows than another, and its rows are only numbered, "
                "so they cannot be matched. Make the samples' names the index of each view."
            )
        try:
            new = own[positions_of(own, samples) < 0]
            samples = samples.append(new) if len(new) else samples
            positions_of(own, samples)  # which refuses repeats among the new ones too
        except ValueError as error:
            raise ValueError(f"In the view {name!r}: {error}") from None
    return samples


def views_of(given: Any, X: Any, matrix: Source) -> Views | None:
    """The views of a fit, from the parameter `views` or from the tables that were joined."""
    columns: Any = matrix.column_labels
    if given is None and is_joined(columns):
        given = columns.get_level_values("view")
    elif given is None:
        return None
    elif is_series(given):
        given = given.iloc[places_in(given.index, columns, 1, "views")]
    import pandas as pd

    labels = np.asarray(given, dtype=object)
    if labels.shape != (matrix.shape[1],):
        found = f"{len(labels)} labels" if labels.ndim == 1 else "no list of labels"
        raise ValueError(
            f"views has {found}, but X has {matrix.shape[1]} columns. Give one label for each "
            "column, or pass a mapping of tables as X."
        )
    places, unique = pd.factorize(labels)
    if (places < 0).any():
        raise ValueError(f"views has no label for column {places.argmin()}. Give each column one.")
    names = [plain(name) for name in unique]
    if not isinstance(matrix, Table) or sparse.issparse(matrix.values):
        return Views(names, places.tolist(), None)
    observed = ~np.isnan(matrix.values)
    has_view = np.array([observed[:, places == view].any(axis=1) for view in range(len(names))])
    if tables_in(X) is not None:
        _check_linked(names, has_view, matrix.row_labels)
    return Views(names, places.tolist(), has_view.sum(axis=1).tolist())


def _check_linked(names: list[Any], has_view: np.ndarray, samples: Any) -> None:
    from scipy.sparse.csgraph import connected_components

    if not has_view.any(axis=1).all():
        raise ValueError(
            f"The view {names[has_view.any(axis=1).argmin()]!r} has no values. Leave it out."
        )
    groups = connected_components(has_view @ has_view.T)[1]
    if groups.any():
        apart = int(np.argmax(groups > 0))
        first, other = (plain(samples[has_view[view].argmax()]) for view in (0, apart))
        raise ValueError(
            f"The views {names[0]!r} and {names[apart]!r} share no sample: their labels begin with "
            f"{first!r} and {other!r}. Views are joined by the labels of their rows, so put the "
            "samples in rows, and spell each alike in all views."
        )
