"""Parquet: one file, or a folder of parts."""

from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ._layout import long_columns, matching_columns, named_columns
from ._long import from_cells
from ._matrix import Matrix, as_annotations, labelled, natural_order
from ._numbers import is_number
from ._options import ReadOptions
from ._resources import import_extra, require_dense
from ._wording import listed, quoted


def parquet_parts(folder: Path) -> list[str]:
    """The files of a table that was written in parts, in the order of their numbers."""
    parts = [*folder.glob("[!._]*.parquet"), *folder.glob("*=*/**/[!._]*.parquet")]
    return [str(part) for part in sorted(parts, key=natural_order) if part.is_file()]


def _load(path: Path) -> pd.DataFrame:
    arrow = import_extra("pyarrow", "parquet", "Reading Parquet")
    from pyarrow.dataset import dataset

    try:
        files = parquet_parts(path) if path.is_dir() else [str(path)]
        open_parts = partial(dataset, files, partitioning="hive", partition_base_dir=str(path))
        table = open_parts()  # with the first part's columns and types alone
        schemas = [table.schema, *(part.physical_schema for part in table.get_fragments())]
        table = open_parts(schema=arrow.unify_schemas(schemas, promote_options="permissive"))
        require_dense((table.count_rows(), len(table.schema)), bytes_per_cell=16)
        frame = table.to_table().to_pandas().rename(columns=str)
    except arrow.ArrowTypeError as error:
        raise ValueError(f"Its parts differ ({error}). Save them with one schema.") from error
    except arrow.ArrowInvalid as error:
        raise OSError("it has no Parquet footer") from error
    for name, cells in frame.select_dtypes(exclude="number").items():
        if isinstance(next(iter(cells.dropna()), None), Decimal):
            frame[name] = cells.astype(float)
    return frame


def read_parquet(path: Path, options: ReadOptions) -> Matrix:
    """Read a Parquet table. Its index, or else its first column of text, gives the labels."""
    frame = _load(path)
    notes: list[str] = []
    if options.long:
        frame = frame.reset_index() if any(frame.index.names) else frame
        *keys, cells = (frame.iloc[:, j] for j in long_columns(options, list(frame.columns), notes))
        values = cells.to_numpy(float, na_value=np.nan)
        return from_cells([keys[0]], [keys[1]], values, notes)
    names, index = list(frame.columns), frame.index
    label, dropped = named_columns(options, names, len(names))
    chosen = matching_columns(options.columns, names)
    texts = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]
    texts = [j for j in texts if j not in dropped and j != label]
    is_counter = isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))
    samples = None if is_counter and index.name is None else index
    if label is None and samples is None and options.labels is None and texts:
        label = texts.pop(0)
    if label is not None:
        samples = pd.Index(frame.iloc[:, label])
    for j in chosen.intersection(texts):
        cells = frame.iloc[:100, j].dropna().astype(str)
        if 2 * sum(map(is_number, cells)) > len(cells):
            raise ValueError(
                f"Column {quoted(names[j])} holds numbers stored as {frame.dtypes.iloc[j]}. "
                f"Save it as floating point, or pass --drop {quoted(names[j])}."
            )
    aside = sorted({*texts, *dropped})
    numbers = frame.iloc[:, sorted(chosen - {*aside, label})]
    dtype = np.float32 if set(numbers.dtypes) == {np.dtype(np.float32)} else np.float64
    note = f"Columns of text are not part of the matrix: {listed([names[j] for j in texts])}."
    return labelled(
        numbers.to_numpy(dtype=dtype, na_value=np.nan),
        samples,
        numbers.columns,
        sample_annotations=as_annotations(frame.iloc[:, aside]),
        notes=(note,) if texts else (),
    )
