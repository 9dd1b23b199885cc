"""Binary formats: NumPy, SciPy and Parquet."""

import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ._layout import named_columns
from ._matrix import Matrix, labelled, with_step
from ._numbers import is_number
from ._on_disk import OnDisk, left_on_disk
from ._options import ReadOptions
from ._resources import import_extra, require_dense, require_memory, require_sparse
from ._wording import listed, quoted


def _array_header(file: object) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)  # type: ignore[arg-type]
    read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read(file)  # type: ignore[arg-type]
    return shape, dtype


def require_array(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise ValueError("The array holds Python objects. Save it with .astype(float).")
    if len(shape) == 2:
        require_dense(shape, 4 if dtype == np.float32 else 8)


def read_npy(path: Path, options: ReadOptions) -> Matrix:
    """Read one NumPy array."""
    with path.open("rb") as file:
        try:
            shape, dtype = _array_header(file)
        except ValueError as error:
            raise OSError("it has no NumPy header") from error
        stored = path.stat().st_size - file.tell()
    is_whole = stored >= np.prod(shape, dtype=float) * dtype.itemsize
    if is_whole and options.on_disk is not False and not dtype.hasobject and 0 not in shape:
        on_disk = left_on_disk(path, None, np.load(path, mmap_mode="r"), options)
        if on_disk:
            return labelled(on_disk)
    require_array(shape, dtype)
    if not is_whole:
        raise EOFError(f"it is too short for an array of shape {shape}")
    return labelled(np.load(path))


def choose_array(
    shapes: dict[str, tuple[int, ...]], key: str | None
) -> tuple[str, tuple[str, ...]]:
    """The array that is named, or ``X``, or the only matrix; and a note of any others."""
    tables = [name for name, shape in shapes.items() if len(shape) == 2]
    key = key or ("X" if "X" in tables else tables[0] if len(tables) == 1 else None)
    if key is None or key not in shapes:
        raise ValueError(
            f"Choose one of its matrices with --key: {listed(tables, 10)}."
            if tables
            else "It holds no array with two dimensions. Save one as samples x features."
        )
    others = [name for name in tables if name != key]
    return key, (f"Only the array {quoted(key)} is read, not {listed(others)}.",) if others else ()


def read_npz(path: Path, options: ReadOptions) -> Matrix:
    """Read a SciPy sparse matrix, or one array of a NumPy archive."""
    with zipfile.ZipFile(path) as archive:
        headers = {}
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as file:
                    headers[member.removesuffix(".npy")] = _array_header(file)
    with np.load(path) as arrays:
        if {"format", "shape", "data"} <= headers.keys():
            require_sparse(tuple(arrays["shape"].tolist()), int(np.prod(headers["data"][0])))
            return labelled(sparse.load_npz(path))
        key, notes = choose_array(
            {name: shape for name, (shape, _) in headers.items()}, options.key
        )
        require_array(*headers[key])
        return labelled(arrays[key], notes=notes)


def annotations(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    return {str(name): column.to_numpy() for name, column in frame.items()}


def read_parquet(path: Path, options: ReadOptions) -> Matrix:
    """Read a Parquet table. Its index, or else its first column of text, gives the labels."""
    import_extra("pyarrow", "parquet", "Reading Parquet")
    from pyarrow import ArrowInvalid, parquet

    try:
        metadata = parquet.read_metadata(path)
    except ArrowInvalid as error:
        raise OSError("it has no Parquet footer") from error
    require_dense((metadata.num_rows, metadata.num_columns), bytes_per_cell=16)
    frame = pd.read_parquet(path).rename(columns=str)
    names = list(frame.columns)
    label, dropped = named_columns(options, names, len(names))
    texts = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]
    texts = [j for j in texts if j not in dropped and j != label]
    samples = None if isinstance(frame.index, pd.RangeIndex) else frame.index
    if label is None and samples is None and options.labels is None and texts:
        label = texts.pop(0)
    if label is not None:
        samples = pd.Index(frame.iloc[:, label])
    for j in texts:
        cells = frame.iloc[:100, j].dropna().astype(str)
        if 2 * sum(map(is_number, cells)) > len(cells):
            raise ValueError(
                f"Column {quoted(names[j])} holds numbers stored as {frame.dtypes.iloc[j]}. "
                f"Save it as floating point, or pass --drop {quoted(names[j])}."
            )
    aside = sorted({*texts, *dropped})
    numbers = frame.iloc[:, sorted(set(range(len(names))) - {*aside, label})]
    dtype = np.float32 if set(numbers.dtypes) == {np.dtype(np.float32)} else np.float64
    note = f"Columns of text are not part of the matrix: {listed([names[j] for j in texts])}."
    return labelled(
        numbers.to_numpy(dtype=dtype, na_value=np.nan),
        samples,
        numbers.columns,
        sample_annotations=annotations(frame.iloc[:, aside]),
        notes=(note,) if texts else (),
    )


def _columns(kept: np.ndarray, values: Any) -> Any:
    return values[:, kept]


def drop_features(matrix: Matrix, options: ReadOptions) -> Matrix:
    """Apply ``--drop`` to a format whose reader has no columns of its own to choose from."""
    n_features = matrix.shape[1]
    _, dropped = named_columns(options, list(map(str, matrix.features)), n_features)
    keep = np.setdiff1d(np.arange(n_features), list(dropped))
    if not isinstance(matrix.values, OnDisk):
        require_memory(2.0 * matrix.values.size * matrix.values.dtype.itemsize, "Dropping columns")
    return replace(
        matrix,
        values=with_step(matrix.values, partial(_columns, keep), len(keep)),
        features=matrix.features[keep].map(str),
        feature_annotations={k: v[keep] for k, v in matrix.feature_annotations.items()},
    )
