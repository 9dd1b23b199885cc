"""Choose the reader for a file, and make the checks that every format shares."""

import csv
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
from scipy import sparse

from ._arrays import read_matlab, read_npy, read_npz
from ._codes import without_codes
from ._delimited import read_delimited
from ._gct import read_gct
from ._groups import is_zarr, read_anndata, read_group
from ._images import IMAGE_SUFFIXES, read_image, read_image_folder, read_video
from ._layout import matching_columns, named_columns
from ._market import read_market, tenx_matrices
from ._matrix import (
    Matrix,
    find_cells,
    is_labelled,
    keep_features,
    stored_cells,
    transposed,
    value_at,
    with_notes,
    with_step,
)
from ._netcdf import read_netcdf
from ._oddities import only_measurements
from ._on_disk import OnDisk
from ._options import ReadOptions
from ._parquet import parquet_parts, read_parquet
from ._wording import FORMATS_READ, counted, listed, quoted
from ._workbook import read_workbook


class _Format(NamedTuple):
    reader: Callable[[Path, ReadOptions], Matrix]
    suffixes: str
    options: tuple[str, ...] = ()  # those that only some formats can follow
    starts: tuple[bytes, ...] = (b"",)  # how its files begin


_TABLE = ("decimal", "header", "labels", "skip_rows", "long")
_STORE = ("key", "on_disk", "bands_first")
_PICTURES = (b"\x89PNG", b"\xff\xd8", b"II", b"MM", b"GIF", b"BM", b"RIFF", b"P")
_FORMATS = {
    "text": _Format(read_delimited, "", ("sep", *_TABLE)),
    "workbook": _Format(read_workbook, ".xlsx .xlsm", ("sheet", *_TABLE), (b"PK",)),
    "GCT": _Format(read_gct, ".gct", ("decimal",)),
    "Parquet": _Format(read_parquet, ".parquet .pq", ("labels", "long"), (b"PAR1",)),
    "npy": _Format(read_npy, ".npy", ("on_disk", "bands_first"), (b"\x93NUMPY",)),
    "npz": _Format(read_npz, ".npz", ("key", "bands_first"), (b"PK",)),
    "MATLAB": _Format(read_matlab, ".mat", ("key", "bands_first"), (b"MATLAB",)),
    "H5AD": _Format(read_anndata, ".h5ad", ("key", "on_disk"), (b"\x89HDF",)),
    "HDF5": _Format(read_group, ".h5 .hdf5", _STORE, (b"\x89HDF",)),
    "netCDF": _Format(read_netcdf, ".nc .nc4", _STORE, (b"\x89HDF", b"CDF")),
    "Zarr": _Format(read_group, "", _STORE),
    "Matrix Market": _Format(read_market, ".mtx"),
    "image": _Format(read_image, " ".join(IMAGE_SUFFIXES), (), _PICTURES),
    "image folder": _Format(read_image_folder, ""),
    "video": _Format(read_video, ".avi .m4v .mkv .mov .mp4 .mpeg .mpg .webm .wmv"),
}
_TABLES = ("text", "workbook", "GCT", "Parquet")  # whose readers choose their own columns
_UNREADABLE = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "Save it as .xlsx or CSV"),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z"), "Unpack it first"),
    ".loom": "Save it as .h5ad or .npy",
    **dict.fromkeys((".rds", ".rdata", ".pkl", ".json", ".pdf"), "Export it as CSV"),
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
        if matrices:
            return "Matrix Market", matrices[0]
        has_images = any(entry.suffix.lower() in IMAGE_SUFFIXES for entry in path.iterdir())
        return "image folder" if has_images or not parquet_parts(path) else "Parquet", path
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the name and the folder.")
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _UNREADABLE:
        cure = _UNREADABLE[suffix]
        raise ValueError(f"bayesmf does not read {suffix} files. {cure}. {FORMATS_READ}")
    kind = next((kind for kind, f in _FORMATS.items() if suffix in f.suffixes.split()), "text")
    if name.endswith(".gz") and kind not in ("text", "GCT", "Matrix Market"):
        raise ValueError(f"bayesmf does not read {suffix} files inside gzip. Unpack it first.")
    return kind, path


def _check_options(kind: str, options: ReadOptions) -> None:
    known = _FORMATS[kind].options
    for name in ("sep", "sheet", "key", "bands_first", *_TABLE):
        if name not in known and getattr(options, name) != getattr(ReadOptions, name):
            flag = "--" + name.replace("_", "-")
            raise ValueError(f"{flag} has no meaning for {kind} input. Leave it out.")
    if options.on_disk and "on_disk" not in known:
        raise ValueError(f"--on-disk needs .npy, HDF5, netCDF, Zarr or H5AD, not {kind}.")


def _damage(kind: str, source: Path, error: Exception) -> ValueError:
    """Say why a library could not read a file: its compression, a wrong name, or damage."""
    if kind in ("HDF5", "H5AD") and re.search(r"plugin|filter|open directory", str(error)):
        return ValueError(
            "Its data cannot be decompressed. For Zstandard, Blosc and the like, run: pip install "
            "hdf5plugin. If that does not help, copy or export it again."
        )
    is_gzip = source.suffix.lower() == ".gz"
    name, starts = ("gzip", (b"\x1f\x8b",)) if is_gzip else (kind, _FORMATS[kind].starts)
    with suppress(OSError), source.open("rb") as file:  # a folder has no beginning
        if not file.read(8).startswith(starts):
            return ValueError(
                f"Its name ends in {source.suffix}, but it is no {name} file. Correct the name, "
                f"or convert it. {FORMATS_READ}"
            )
    return ValueError(f"This is not a whole {kind} file ({error}). Copy or export it again.")


def _of_feature_types(matrix: Matrix, wanted: tuple[str, ...]) -> Matrix:
    """Apply ``--feature-type``, or note that there are several types of feature."""
    facts = matrix.feature_annotations
    types = list(facts.get("feature_type", facts.get("feature_types", ())))  # 10x's, scanpy's
    present = dict.fromkeys(types)
    if unknown := [name for name in wanted if name not in present]:
        choices = f"The types are {listed(present)}" if present else "The file gives no types"
        raise ValueError(f"--feature-type: no feature is {quoted(unknown[0])}. {choices}.")
    if wanted:
        return keep_features(matrix, (j for j, name in enumerate(types) if name in wanted))
    if len(present) > 1:
        note = f"The features are of several types, {listed(present)}; --feature-type selects."
        return with_notes(matrix, note)
    return matrix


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


def _checked(matrix: Matrix, options: ReadOptions) -> Matrix:
    count, first = find_cells(matrix, np.isinf)
    if count and not options.infinite:
        raise ValueError(
            f"Infinity in {counted(count, 'cell')}, first at {describe_cell(matrix, first)}. "
            f"Correct that, or pass --na-values={value_at(matrix, first)} to read it as missing."
        )
    if matrix.censored is not None:
        below, above = ((side * matrix.censored > 0).sum() for side in (-1, 1))
        note = f"Read as censored: {counted(below, 'cell')} below a limit, and {above} above."
        matrix = with_notes(matrix, note)
    for axis, labels in (("sample", matrix.samples), ("feature", matrix.features)):
        if is_labelled(labels) and not labels.is_unique:
            repeats = listed(labels[labels.duplicated()].unique())
            matrix = with_notes(matrix, f"Repeated {axis} labels are kept as they are: {repeats}.")
    return matrix


def _cleaned(matrix: Matrix, kind: str, options: ReadOptions) -> Matrix:
    """The matrix without codes for missing values and, if it is a table, without totals."""
    is_dense = isinstance(matrix.values, np.ndarray)
    if (is_dense and kind not in ("image", "image folder", "video")) or options.long:
        matrix = without_codes(matrix, options.as_data)
    if not is_dense or kind not in _TABLES:
        return matrix
    as_data = (*options.as_data, *(name for name in options.columns if name in matrix.features))
    if options.transpose == (kind == "GCT"):
        matrix = only_measurements(matrix, as_data, samples_in_rows=True)
    else:
        matrix = transposed(only_measurements(transposed(matrix), as_data, samples_in_rows=False))
    return replace(matrix, values=np.ascontiguousarray(matrix.values))


def has_text_columns(path: Path, options: ReadOptions) -> bool:
    """Whether the samples are the rows of a table, so that columns of text can describe them."""
    kind = find_format(path)[0]
    return kind in _TABLES and kind != "GCT" and not (options.transpose or options.long)


def read_with(path: Path, options: ReadOptions) -> Matrix:
    """:func:`read`, with the keywords gathered."""
    try:
        kind, source = find_format(path)
        _check_options(kind, options)
        if source.is_file() and not source.stat().st_size:
            raise ValueError("The file is empty. Save or export it again.")
        try:
            matrix = _FORMATS[kind].reader(source, options)
        except (PermissionError, BlockingIOError):
            raise
        except _DAMAGE as error:
            raise _damage(kind, source, error) from error
        if (options.drop or options.columns) and (options.long or kind not in _TABLES):
            names = list(map(str, matrix.features))
            _, dropped = named_columns(options, names, len(names))
            matrix = keep_features(matrix, matching_columns(options.columns, names) - dropped)
        matrix = _of_feature_types(matrix, options.feature_type)
        matrix = transposed(matrix) if options.transpose else matrix
        if matrix.shape[0] and not (matrix.shape[1] or options.needs_numbers) and matrix._origin:
            return matrix
        if 0 in matrix.shape:
            raise ValueError(f"The matrix is empty: {matrix.shape[0]} x {matrix.shape[1]}.")
        values = with_step(matrix.values, partial(_as_floats, options.na_values))
        matrix = _checked(replace(matrix, values=values), options)
        if not isinstance(values, OnDisk):
            return _cleaned(matrix, kind, options)
        note = "The matrix is large, so it is read in blocks. --no-on-disk would load it."
        return matrix if options.on_disk else with_notes(matrix, note)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error.__cause__


def read(
    path: str | os.PathLike[str],
    *,
    transpose: bool = False,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na_values: str | Iterable[str | float] = (),
    as_data: str | Iterable[str | float] = (),
    drop: str | Iterable[str] = (),
    header: bool | None = None,
    labels: str | bool | None = None,
    skip_rows: int = 0,
    sheet: str | None = None,
    key: str | None = None,
    long: Iterable[str | int] | None = None,
    columns: str | Iterable[str] | None = None,
    feature_type: str | Iterable[str] | None = None,
    bands_first: bool = False,
    censored: bool = False,
) -> Matrix:
    """Read a matrix and its labels, with samples in rows.

    The ending of the name gives the format: Excel, Parquet, ``.npy``, ``.npz``, ``.mat``, GCT,
    Matrix Market, HDF5, netCDF, H5AD, an image or a video, and otherwise delimited text. A folder
    is a Zarr store, or holds 10x output, images or the parts of a Parquet table.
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
    as_data : str or iterable
        Labels and numbers that are data, though they look like totals or codes for missing.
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
        The array of a file that holds several, or a layer or ``"raw/X"`` of an AnnData file.
    long : (row, column, value), optional
        The columns of a table that lists one cell on each line. Other cells are missing.
    columns : str or iterable of str, optional
        Keep only the columns whose headings match, such as ``"LFQ intensity *"``.
    feature_type : str or iterable of str, optional
        Keep only these of 10x's types, such as ``"Gene Expression"``.
    bands_first : bool
        The bands of a 3-D array are on its first axis, not its last.
    censored : bool
        Read cells such as ``<0.01`` and ``>100`` as censored, unless `na_values` names them.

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
    keywords = {name: value for name, value in locals().items() if name != "path"}
    return read_with(Path(path), ReadOptions.of(keywords))
