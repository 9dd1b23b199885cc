"""Arrays without labels: NumPy, SciPy and MATLAB, and what they share with HDF5 and Zarr."""

import base64
import math
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from ._matrix import Matrix, labelled, with_step
from ._on_disk import left_on_disk
from ._options import ReadOptions
from ._resources import import_extra, require_dense, require_sparse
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
    if len(shape) >= 2:
        require_dense((math.prod(shape[:-1]), shape[-1]), 4 if dtype == np.float32 else 8)


def from_array(values: Any, options: ReadOptions, notes: tuple[str, ...] = ()) -> Matrix:
    """A matrix as it is, or a cube as pixels x bands."""
    if values.ndim != 3:
        return labelled(values, notes=notes)
    cube = np.moveaxis(values, 0, 2) if options.bands_first else values
    height, width, n_bands = cube.shape
    rows, columns = np.divmod(np.arange(height * width), width)
    note = f"The cube is read as {height} x {width} pixels, row by row, with {n_bands} bands"
    note += "." if options.bands_first else "; if the bands come first, pass --bands-first."
    return labelled(
        cube.reshape(height * width, n_bands),
        sample_annotations={"y": rows + 1, "x": columns + 1},
        notes=(*notes, note),
    )


def _unpack(fills: list[Any], scale: float, offset: float, packed: np.ndarray) -> np.ndarray:
    values = packed.astype(packed.dtype if packed.dtype.kind == "f" else np.float64)
    values[np.isin(values, np.array(fills, values.dtype))] = np.nan
    return values * scale + offset


def read_stored(path: Path, key: str | None, stored: Any, options: ReadOptions) -> Matrix:
    """Read an array of HDF5 or Zarr, undoing any packing by netCDF's CF conventions."""
    values: Any = left_on_disk(path, key, stored, options)
    if values is None:
        require_array(stored.shape, stored.dtype)
        values = np.asarray(stored[...])
    attributes = dict(stored.attrs)
    if "_ARRAY_DIMENSIONS" in attributes and stored.fill_value is not None:  # xarray's Zarr 2
        attributes["_FillValue"] = stored.fill_value
    elif isinstance(fill := attributes.get("_FillValue"), str):  # and its Zarr 3
        attributes["_FillValue"] = np.frombuffer(base64.b64decode(fill), "<f8")
    if "_Unsigned" in attributes and stored.dtype.kind == "i":
        raise ValueError("Its integers are marked _Unsigned. Save it unpacked, as xarray can.")
    marks = (np.ravel(attributes.get(name, ())) for name in ("_FillValue", "missing_value"))
    fills = [fill for fill in np.concatenate(list(marks)).astype(float) if not np.isnan(fill)]
    scale = float(np.ravel(attributes.get("scale_factor", 1))[0])
    offset = float(np.ravel(attributes.get("add_offset", 0))[0])
    if (fills, scale, offset) == ([], 1, 0):
        return from_array(values, options)
    note = f"The stored numbers are multiplied by {scale:g}, and {offset:g} is added"
    note += f"; {fills[0]:g} is missing." if fills else "."
    return from_array(with_step(values, partial(_unpack, fills, scale, offset)), options, (note,))


def arrays_in(group: Any, depth: int = 8) -> Iterator[tuple[str, Any]]:
    """Each array, and its path. Links can make a cycle, so the depth has a limit."""
    for name in group:
        member = group.get(name)
        if hasattr(member, "shape"):
            yield name, member
        elif hasattr(member, "keys") and depth:
            yield from ((f"{name}/{key}", array) for key, array in arrays_in(member, depth - 1))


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
    return from_array(np.load(path), options)


def choose_array(
    shapes: dict[str, tuple[int, ...]], key: str | None
) -> tuple[str, tuple[str, ...]]:
    """The array that is named, or ``X``, or the only matrix; and a note of any others."""
    flat = [name for name, shape in shapes.items() if len(shape) == 2]
    tables = flat + [name for name, shape in shapes.items() if len(shape) == 3]
    only = flat or tables
    key = key or ("X" if "X" in only else only[0] if len(only) == 1 else None)
    if key is None or key not in shapes:
        raise ValueError(
            f"Choose one of its matrices with --key: {listed(tables, 10)}."
            if tables
            else "It holds no array with two or three dimensions. Save one as samples x features."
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
        return from_array(arrays[key], options, notes)


def read_matlab(path: Path, options: ReadOptions) -> Matrix:
    """Read one variable, or one field of a struct, of a .mat file."""
    try:
        variables = scipy.io.loadmat(path, simplify_cells=True)
    except NotImplementedError:
        variables = import_extra("pymatreader", "matlab", "Reading MATLAB 7.3").read_mat(path)
    except (scipy.io.matlab.MatReadError, ValueError, IndexError, TypeError) as error:
        raise OSError(error) from error
    arrays = dict(arrays_in(variables))
    shapes = {key: array.shape for key, array in arrays.items() if array.dtype.kind not in "OSU"}
    key, notes = choose_array(shapes, options.key)
    return from_array(arrays[key], options, notes)
