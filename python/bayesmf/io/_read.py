"""Choose the reader for a file, and make the checks that every format shares."""

import csv
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
from scipy import sparse

from ._arrays import drop_features, read_npy, read_npz, read_parquet
from ._delimited import read_delimited
from ._gct import read_gct
from ._groups import is_zarr, read_anndata, read_group
from ._images import IMAGE_SUFFIXES, read_image, read_image_folder
from ._market import read_market, tenx_matrices
from ._matrix import (
    Matrix,
    find_cells,
    is_labelled,
    stored_cells,
    transposed,
    value_at,
    with_notes,
    with_step,
)
from ._on_disk import OnDisk
from ._options import ReadOptions
from ._wording import counted, listed, quoted
from ._workbook import read_workbook

_TABLE_OPTIONS = ("decimal", "header", "labels", "skip_rows")
# Each format's reader, and the options that only some formats can follow.
_FORMATS: dict[str, tuple[Callable[[Path, ReadOptions], Matrix], tuple[str, ...]]] = {
    "text": (read_delimited, ("sep", *_TABLE_OPTIONS)),
    "workbook": (read_workbook, ("sheet", *_TABLE_OPTIONS)),
    "GCT": (read_gct, ("decimal",)),
    "Parquet": (read_parquet, ("labels",)),
    "npy": (read_npy, ("on_disk",)),
    "npz": (read_npz, ("key",)),
    "H5AD": (read_anndata, ("key", "on_disk")),
    "HDF5": (read_group, ("key", "on_disk")),
    "Zarr": (read_group, ("key", "on_disk")),
    "Matrix Market": (read_market, ()),
    "image": (read_image, ()),
    "image folder": (read_image_folder, ()),
}
_DROPS_OWN_COLUMNS = ("text", "workbook", "GCT", "Parquet")
_SUFFIXES = {
    ".xlsx": "workbook",
    ".xlsm": "workbook",
    ".gct": "GCT",
    ".parquet": "Parquet",
    ".pq": "Parquet",
    ".npy": "npy",
    ".npz": "npz",
    ".h5ad": "H5AD",
    ".h5": "HDF5",
    ".hdf5": "HDF5",
    ".mtx": "Matrix Market",
    **dict.fromkeys(IMAGE_SUFFIXES, "image"),
}
_UNREADABLE = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "Save it as .xlsx or CSV"),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z"), "Unpack it first"),
    ".loom": "Save it as .h5ad or .npy",
    **dict.fromkeys((".rds", ".rdata", ".mat", ".pkl", ".json", ".pdf"), "Export it as CSV"),
}
_DAMAGE = (OSError, EOFError, KeyError, zipfile.BadZipFile, zlib.error, csv.Error, ParseError)


def find_format(path: Path) -> tuple[str, Path]:
    """The name of the format, and the file or folder that its reader opens."""
    if path.is_dir():
        if is_zarr(path):
            return "Zarr", path
        matrices = tenx_matrices(path)
        if len(matrices) > 1:
            names = listed([matrix.name for matrix in matrices])
            raise ValueError(f"The folder holds several matrices: {names}. Name one of them.")
        return ("Matrix Market", matrices[0]) if matrices else ("image folder", path)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the name and the folder.")
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _UNREADABLE:
        raise ValueError(f"bayesmf does not read {suffix} files. {_UNREADABLE[suffix]}.")
    kind = _SUFFIXES.get(suffix, "text")
    if name.endswith(".gz") and kind not in ("text", "GCT", "Matrix Market"):
        raise ValueError(f"bayesmf does not read {suffix} files inside gzip. Unpack it first.")
    return kind, path


def _check_options(kind: str, options: ReadOptions) -> None:
    for name in ("sep", "sheet", "key", *_TABLE_OPTIONS):
        if name not in _FORMATS[kind][1] and getattr(options, name) != getattr(ReadOptions, name):
            flag = "--" + name.replace("_", "-")
            raise ValueError(f"{flag} has no meaning for {kind} input. Leave it out.")
    if options.on_disk and "on_disk" not in _FORMATS[kind][1]:
        raise ValueError(f"--on-disk needs .npy, HDF5, Zarr or H5AD, not {kind}. Leave it out.")
    if kind.startswith("image") and (options.transpose or options.drop):
        raise ValueError("--transpose and --drop have no meaning for images. Leave them out.")


def _as_floats(na_values: Iterable[str], values: Any) -> Any:
    """Native floats, with NaN for every number that the user gave as a code for missing."""
    single = values.dtype.kind == "f" and values.dtype.itemsize == 4
    dtype = np.float32 if single else np.float64
    if sparse.issparse(values):
        values = values.astype(dtype, copy=False)
    else:  # in row order, so that the model needs no copy of its own
        values = np.require(values, dtype, ["C_CONTIGUOUS", "WRITEABLE"])
    for word in na_values:
        with suppress(ValueError):
            cells = stored_cells(values)
            cells[cells == float(word)] = np.nan
    return values


def describe_cell(matrix: Matrix, position: tuple[int, int]) -> str:
    """A cell's place, by its labels."""
    row, column = position
    return f"sample {quoted(matrix.samples[row])}, feature {quoted(matrix.features[column])}"


def _checked(matrix: Matrix) -> Matrix:
    if 0 in matrix.shape:
        raise ValueError(f"The matrix is empty: {matrix.shape[0]} x {matrix.shape[1]}.")
    count, first = find_cells(matrix, np.isinf)
    if count:
        raise ValueError(
            f"Infinity in {counted(count, 'cell')}, first at {describe_cell(matrix, first)}. "
            f"Correct that, or pass --na-values={value_at(matrix, first)} to read it as missing."
        )
    for axis, labels in (("sample", matrix.samples), ("feature", matrix.features)):
        if is_labelled(labels) and not labels.is_unique:
            repeats = listed(labels[labels.duplicated()].unique())
            matrix = with_notes(matrix, f"Repeated {axis} labels are kept as they are: {repeats}.")
    return matrix


def read_with(path: Path, options: ReadOptions) -> Matrix:
    """:func:`read`, with the keywords gathered."""
    try:
        kind, source = find_format(path)
        _check_options(kind, options)
        if source.is_file() and not source.stat().st_size:
            raise ValueError("The file is empty. Save or export it again.")
        try:
            matrix = _FORMATS[kind][0](source, options)
        except PermissionError:
            raise
        except _DAMAGE as error:
            raise ValueError(
                f"This is not a whole {kind} file ({error}). Copy or export it again, and check "
                "that its name ends as its format requires."
            ) from error
        if options.drop and kind not in _DROPS_OWN_COLUMNS:
            matrix = drop_features(matrix, options)
        matrix = transposed(matrix) if options.transpose else matrix
        values = with_step(matrix.values, partial(_as_floats, options.na_values))
        matrix = replace(matrix, values=values)
        if isinstance(values, OnDisk) and options.on_disk is None:
            note = "The matrix is large, so it is read in blocks. --no-on-disk would load it."
            matrix = with_notes(matrix, note)
        return _checked(matrix)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error.__cause__


def _words(words: str | Iterable[object]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(map(str, words))


def read(
    path: str | os.PathLike[str],
    *,
    transpose: bool = False,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na_values: str | Iterable[str | float] = (),
    drop: str | Iterable[str] = (),
    header: bool | None = None,
    labels: str | bool | None = None,
    skip_rows: int = 0,
    sheet: str | None = None,
    key: str | None = None,
) -> Matrix:
    """Read a matrix and its labels, with samples in rows.

    The ending of the name gives the format: Excel, Parquet, ``.npy``, ``.npz``, GCT, Matrix
    Market, HDF5, H5AD or an image, and otherwise delimited text. A folder is a Zarr store, or
    holds 10x output or images.
    Messages name options as the command line spells them: ``--na-values`` is `na_values`.

    Parameters
    ----------
    path : path-like
        The file or folder.
    transpose : bool
        Swap rows and columns. GCT and 10x, which have genes in rows, are swapped without it.
    sep, decimal : str, optional
        The separator (``" "`` for any run of spaces) and the decimal mark. Found by default.
    encoding : str, optional
        The text's encoding, if it is not UTF-8.
    na_values : str or iterable
        More words or numbers that mark a missing cell.
    drop : str or iterable of str
        Columns of the file to leave out of the matrix, by heading or by number from 1.
    header : bool, optional
        Whether a row names the columns. Found by default.
    labels : str or bool, optional
        The column that names the rows; True for the first, False for none. Found by default.
    skip_rows : int
        Lines to ignore at the top.
    sheet : str, optional
        The sheet of a workbook that has several tables.
    key : str, optional
        The array of an ``.npz``, HDF5 or Zarr file, or the layer of an AnnData file.

    Returns
    -------
    Matrix
        Its ``notes`` say what was left out or decided on the way.

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous.
    MemoryError
        If the matrix cannot fit, before it is loaded.
    ImportError
        If the format needs an extra that is not installed.
    """
    options = ReadOptions(
        transpose=transpose,
        sep=sep,
        decimal=decimal,
        encoding=encoding,
        na_values=_words(na_values),
        drop=_words(drop),
        header=header,
        labels=labels,
        skip_rows=skip_rows,
        sheet=sheet,
        key=key,
    )
    return read_with(Path(path), options)
