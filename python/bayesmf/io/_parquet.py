"""Parquet: one file, or a folder of parts. Arrow's schema says which columns are numbers."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ._header import Row
from ._layout import descriptive_columns, long_columns, matching_columns, named_columns
from ._long import from_cells
from ._matrix import Matrix, Origin, labelled, natural_order
from ._numbers import is_number
from ._options import ReadOptions
from ._resources import import_extra, require_dense
from ._wording import listed, quoted


def parquet_parts(folder: Path) -> list[str]:
    """The files of a table that was written in parts, in the order of their numbers."""
    parts = [*folder.glob("[!._]*.parquet"), *folder.glob("*=*/**/[!._]*.parquet")]
    return [str(part) for part in sorted(parts, key=natural_order) if part.is_file()]


def _load(path: Path) -> tuple[Any, pd.Index | None, set[str]]:
    """The Arrow table, any index that pandas saved, and the columns that are folders' names."""
    arrow = import_extra("pyarrow", "parquet", "Reading Parquet")
    from pyarrow.dataset import dataset

    try:
        files = parquet_parts(path) if path.is_dir() else [str(path)]
        open_parts = partial(dataset, files, partitioning="hive", partition_base_dir=str(path))
        parts = open_parts()  # with the first part's columns and types alone
        schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
        parts = open_parts(schema=arrow.unify_schemas(schemas, promote_options="permissive"))
        require_dense((parts.count_rows(), len(parts.schema)), bytes_per_cell=16)
        table = parts.to_table()
    except arrow.ArrowTypeError as error:
        raise ValueError(f"Its parts differ ({error}). Save them with one schema.") from error
    except arrow.ArrowInvalid as error:
        raise OSError("it has no Parquet footer") from error
    levels = (table.schema.pandas_metadata or {}).get("index_columns", ())
    levels = [name for name in levels if name in table.column_names]
    index = table.select(levels).to_pandas().index
    if not levels and index.name is None and index.equals(pd.RangeIndex(len(index))):
        index = None
    return table.drop_columns(levels), index, set(schemas[0].names) - set(schemas[1].names)


def _is_numeric(column: Any) -> bool:
    """Integers that a float cannot hold exactly are keys or times, not measurements."""
    from pyarrow import compute, types

    if types.is_integer(column.type):
        return (compute.max(column).as_py() or 0) <= 2**53
    tests = types.is_floating, types.is_decimal, types.is_boolean, types.is_null
    return any(test(column.type) for test in tests)


def _texts(column: Any) -> np.ndarray:
    """Each cell with all its digits. A null is empty, and a boolean is 1 or 0."""
    if column.type in ("bool", "float32"):
        column = column.cast("float32").cast("string")
    return np.array(["" if c is None else str(c) for c in column.to_pylist()], dtype=object)


def _labels(index: pd.Index) -> list[str]:
    return [" ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in index]


def rows_of_parquet(path: Path) -> list[Row]:
    """The headings and the rows as text, with any index in the first column."""
    table, index, _ = _load(path)
    columns = [[name, *_texts(table[j])] for j, name in enumerate(table.column_names)]
    if index is not None:
        columns.insert(0, [str(index.name or "sample"), *_labels(index)])
    return [Row(line, cells) for line, cells in enumerate(zip(*columns, strict=True))]


def read_parquet(path: Path, options: ReadOptions) -> Matrix:
    """Read a Parquet table. Its index, or else its first column of text, gives the labels."""
    table, index, partition_keys = _load(path)
    names, notes = table.column_names, list[str]()
    if options.long:
        frame = table.to_pandas(ignore_metadata=True)
        if index is not None and any(index.names):
            frame = frame.set_index(index).reset_index()
        *keys, cells = (frame.iloc[:, j] for j in long_columns(options, list(frame.columns), notes))
        return from_cells([keys[0]], [keys[1]], cells.to_numpy(float, na_value=np.nan), notes)
    label, dropped = named_columns(options, names, len(names))
    chosen = matching_columns(options.columns, names) - {*dropped, label}
    descriptive = set() if options.columns else descriptive_columns(names)
    numeric = {
        j for j, name in enumerate(names) if name not in partition_keys and _is_numeric(table[j])
    }
    numeric -= {j for j in descriptive if names[j] not in options.as_data}
    others = [j for j in range(len(names)) if j not in numeric and j not in {*dropped, label}]
    texts = [j for j in others if names[j] not in partition_keys and not _is_numeric(table[j])]
    if label is None and index is None and options.labels is None and texts:
        label = others.pop(others.index(texts[0]))
    for j in chosen.intersection(texts) - {*descriptive, label}:
        cells = list(filter(None, _texts(table[j][:100])))
        if "string" in str(table[j].type) and 2 * sum(map(is_number, cells)) > len(cells):
            raise ValueError(
                f"Column {quoted(names[j])} holds numbers stored as text. "
                f"Save it as floating point, or pass --drop {quoted(names[j])}."
            )
    if aside := [names[j] for j in others]:
        notes.append(f"Columns of text and keys are not part of the matrix: {listed(aside)}.")
    columns = sorted(chosen & numeric)
    is_single = all(table[j].type == "float32" for j in columns)
    values = np.empty((len(table), len(columns)), np.float32 if is_single else np.float64)
    for k, j in enumerate(columns):
        values[:, k] = table[j].to_numpy()
    samples = None if index is None else _labels(index)
    first = [] if index is None else [str(index.name or "sample")]
    return labelled(
        values,
        samples if label is None else _texts(table[label]),
        [names[j] for j in columns],
        sample_annotations={names[j]: _texts(table[j]) for j in sorted({*others, *dropped})},
        notes=tuple(notes),
        _origin=Origin(
            1 + np.arange(len(table)), np.array(columns, int) + len(first), names=(*first, *names)
        ),
    )
