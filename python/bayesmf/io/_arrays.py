"""Arrays without labels: NumPy, SciPy and MATLAB, and what they share with HDF5 and Zarr."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from ._matrix import Matrix, labelled
from ._on_disk import left_on_disk, unmasked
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


def load_array(
    path: Path, key: str, stored: Any, options: ReadOptions, is_decoded: bool = False
) -> Any:
    """The values of an array in a file, or an OnDisk that stands for them."""
    if on_disk := left_on_disk(path, key, stored, options, is_decoded):
        return on_disk
    require_array(stored.shape, stored.dtype)
    return unmasked(stored[...])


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
        on_disk = left_on_disk(path, "", np.load(path, mmap_mode="r"), options)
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
    tables = [name for name, shape in shapes.items() if len(shape) in (2, 3, 4)]
    # A matrix beside a larger array is likely to be its mask or its labels.
    flat = [name for name in tables if len(shapes[name]) == 2]
    is_largest = flat and max(tables, key=lambda name: math.prod(shapes[name])) in flat
    only = flat if is_largest else tables
    key = key.strip("/") if key else "X" if "X" in only else only[0] if len(only) == 1 else None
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
