"""From the caller's table to the numbers that the imputer's core takes, and back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmf._estimators.imputer_columns import Schema
from bayesmf._estimators.imputer_time import Step, as_times, grid_places, on_grid
from bayesmf._sources.dense import dense_table
from bayesmf._sources.frames import named
from bayesmf._sources.labels import is_frame
from bayesmf._sources.memory import Table, float_type
from bayesmf._sources.sides import Sides

if TYPE_CHECKING:
    import pandas as pd


def frame_of(X: Any, is_needed: bool) -> pd.DataFrame | None:
    """X's cells as a frame, if it is one, holds text or booleans, or one `is_needed`."""
    values = named(X).values
    if is_frame(values):
        return values
    if isinstance(values, list | tuple) and not any(map(np.ma.isMaskedArray, values)):
        values = np.asarray(values, object if np.asarray(values).dtype.kind == "U" else None)
    if not isinstance(values, np.ndarray) or values.ndim != 2:
        return None
    if values.dtype == object:
        is_needed = is_needed or any(isinstance(value, str | bool) for value in values.flat)
    if not is_needed and values.dtype.kind not in "UT":
        return None
    import pandas as pd

    return pd.DataFrame(values, columns=named(X).column_labels)


def _times_of(table: Table, frame: pd.DataFrame | None, schema: Schema) -> pd.Index | None:
    """The rows' times, from the index or else from the first column of dates."""
    times = as_times(table.row_labels)
    dated = [place for place, kind in schema.passed.items() if kind == "dates"]
    if times is None and frame is not None and dated:
        return as_times(frame.iloc[:, dated[0]])
    return times


@dataclass(frozen=True)
class Rows:
    """A table in both forms."""

    frame: pd.DataFrame | None
    schema: Schema
    table: Table  # with all of X's rows, columns and labels
    for_core: Table  # without the columns that pass through, and in time order
    places: np.ndarray | slice  # of X's rows in `for_core`
    time_step: Step | None

    @classmethod
    def of(cls, X: Any, censored: Any, schema: Schema, is_series: bool) -> Rows:
        parts, frame = named(X), frame_of(X, not schema.is_numeric)
        if frame is not None and not schema.is_numeric:
            parts = replace(parts, values=schema.encoded(frame))
        shape: tuple[int, ...] = getattr(parts.values, "shape", ())
        if len(shape) == 2 and shape[0] == 0:  # as a block of a Dask array may be
            nothing = np.empty(shape, float_type(getattr(parts.values, "dtype", None)))
            table = Table(nothing, False, parts.row_labels, parts.column_labels)
        else:
            table = dense_table(parts, censored)
        values, marks = table.values, table.sides.censored
        if marks is not None:
            marks = marks.toarray() if hasattr(marks, "toarray") else np.asarray(marks)
        if schema.passed:
            values = np.ascontiguousarray(np.delete(values, list(schema.passed), axis=1))
            marks = None if marks is None else np.delete(marks, list(schema.passed), axis=1)
        places: np.ndarray | slice = slice(None)
        step = None
        if is_series and (times := _times_of(table, frame, schema)) is not None:
            places, step = grid_places(times, schema.time_step)
            values = on_grid(values, places, np.nan)
            marks = None if marks is None else on_grid(marks, places, 0)
        return cls(frame, schema, table, Table(values, sides=Sides(censored=marks)), places, step)

    def widened(self, answer: np.ndarray) -> np.ndarray:
        """Return the core's answer for X's rows, with NaN in the columns that pass through."""
        if not self.schema.passed:
            return answer[self.places]
        wide = np.full(self.table.shape, np.nan, answer.dtype)
        wide[:, np.delete(np.arange(wide.shape[1]), list(self.schema.passed))] = answer[self.places]
        return wide

    def as_frame(self, filled: np.ndarray) -> pd.DataFrame:
        """Return X with these fills, each column in its own type."""
        import pandas as pd

        frame = self.frame
        if frame is None or (self.schema.is_numeric and set(frame.dtypes) == {filled.dtype}):
            return pd.DataFrame(filled, self.table.row_labels, self.table.column_labels)
        columns = {
            place: self.schema.decoded(place, column, filled[:, place]).array
            for place, (_, column) in enumerate(frame.items())
        }
        return pd.DataFrame(columns, frame.index).set_axis(frame.columns, axis=1)

    def as_array(self, filled: np.ndarray) -> np.ndarray:
        """Return X with these fills: as numbers, or as objects if it has text or dates."""
        if self.frame is None or self.schema.is_numeric:
            return filled
        special = {
            place: self.schema.decoded(place, self.frame.iloc[:, place], filled[:, place])
            for place in (*self.schema.levels, *self.schema.passed)
        }
        is_number = (int, float, np.number, np.bool_)
        if all(
            isinstance(value, is_number) for c in special.values() for value in c.dropna().unique()
        ):
            result = filled.astype(np.float64)
        else:
            result = filled.astype(object)
        for place, column in special.items():
            cells = column.astype(object)
            result[:, place] = cells if result.dtype == object else cells.to_numpy(na_value=np.nan)
        return result


def in_library_of(X: Any, frame: pd.DataFrame, library: str | None = None) -> Any:
    """Return a pandas frame as one of this library, or by default of X's, with X's types."""
    if library == "pandas" or (library is None and (is_frame(X) or not hasattr(X, "columns"))):
        return frame
    import narwhals.stable.v1 as narwhals
    import pandas as pd

    backend: Any = library or narwhals.from_native(X, eager_only=True).implementation
    columns = {}
    for name, cells in frame.items():
        is_plain = isinstance(cells.dtype, np.dtype) and cells.dtype != object
        values = (
            cells.to_numpy() if is_plain else [None if pd.isna(c) else c for c in cells.tolist()]
        )
        columns[str(name)] = narwhals.new_series(str(name), values, backend=backend)
    result = narwhals.from_dict(columns, backend=backend).to_native()
    if type(result) is not type(X) or not type(X).__module__.startswith("polars"):
        return result
    types = {name: own for name, own in X.schema.items() if name in columns}
    return result.cast({name: own for name, own in types.items() if not own.is_numeric()})
