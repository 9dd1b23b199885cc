"""A matrix that stays in its file: .npy, netCDF, HDF5, Zarr, or AnnData."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from .._sources.disk import RowReader, block_length
from .._sources.memory import float_type
from ._options import ReadOptions
from ._resources import import_extra, memory_limit, require_dense

_LARGEST_LOADED = 1e9  # bytes
_NETCDF_LOCK = threading.RLock()  # its C library is not thread-safe


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The file's array, or its root group."""
    if path.is_dir():
        yield import_extra("zarr", "zarr", "Reading Zarr").open(str(path), mode="r")
    elif path.suffix.lower() == ".npy":
        yield np.load(path, mmap_mode="r")
    else:
        with suppress(ImportError):
            import hdf5plugin  # noqa: F401 (it registers more kinds of compression)
        with import_extra("h5py", "hdf5", "Reading HDF5").File(path, "r") as file:
            yield file


@contextmanager
def opened_netcdf(path: Path) -> Iterator[Any]:
    with _NETCDF_LOCK, import_extra("netCDF4", "netcdf", "Reading netCDF").Dataset(path) as file:
        yield file


@contextmanager
def decoded(path: Path, key: str) -> Iterator[Any]:
    """An array whose library unpacks it and masks its fill values, as CF conventions say."""
    if path.is_dir():
        xarray = import_extra("xarray", "zarr", "Reading Zarr with CF conventions")
        group, _, name = key.rpartition("/")
        yield xarray.open_zarr(
            path, group, chunks=None, consolidated=False, decode_timedelta=False
        )[name]
    else:
        with opened_netcdf(path) as file:
            yield file[key]


def unmasked(cells: Any) -> np.ndarray:
    """A plain array, with NaN wherever `cells` is masked."""
    if np.ma.is_masked(cells):
        return cells.astype(float_type(cells.dtype)).filled(np.nan)
    return np.asarray(cells)


@dataclass(frozen=True)
class OnDisk(RowReader):
    """Reads slices of rows as floats. It holds no open file, so it can be sent to a worker."""

    path: Path
    key: str
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    block_length: int
    is_sparse: bool
    is_decoded: bool  # whether it is opened by `decoded`
    transposed: bool = False
    steps: tuple[Callable[[Any], Any], ...] = ()  # are applied to each block in turn

    ndim = 2

    def __getitem__(self, rows: slice) -> Any:
        first, end, _ = rows.indices(self.shape[0])
        try:
            with decoded(self.path, self.key) if self.is_decoded else opened(self.path) as root:
                is_array = self.is_decoded or not self.key
                block = self._read(root if is_array else root[self.key], first, end)
        except (OSError, RuntimeError, ValueError) as error:
            raise ValueError(
                f"Cannot read samples {first + 1} to {end} of {self.path} ({error}). Check that "
                "the file is whole, and that any workers have it at this path."
            ) from error
        for step in self.steps:
            block = step(block)
        return block

    def _read(self, stored: Any, first: int, end: int) -> Any:
        if not self.is_sparse:
            cells = stored[:, first:end].T if self.transposed else stored[first:end]
            return unmasked(cells).astype(self.dtype, "C", copy=isinstance(cells, np.memmap))
        offsets = stored["indptr"][first : end + 1]
        data, indices = (stored[name][offsets[0] : offsets[-1]] for name in ("data", "indices"))
        shape = end - first, int(stored.attrs["shape"][1])
        block = sparse.csr_array((data.astype(self.dtype), indices, offsets - offsets[0]), shape)
        block.check_format()
        block.sum_duplicates()
        return block

    @property
    def T(self) -> OnDisk:
        return replace(self, shape=self.shape[::-1], transposed=not self.transposed)

    def then(self, step: Callable[[Any], Any], n_columns: int) -> OnDisk:
        return replace(self, shape=(self.shape[0], n_columns), steps=(*self.steps, step))


def left_on_disk(
    path: Path, key: str, stored: Any, options: ReadOptions, is_decoded: bool = False
) -> OnDisk | None:
    """The array or sparse group `stored` as an OnDisk, unless it is to be loaded."""
    is_sparse = not hasattr(stored, "dtype")
    cells = stored["data"] if is_sparse else stored
    shape = tuple(map(int, stored.attrs["shape"] if is_sparse else stored.shape))
    if options.on_disk is False or len(shape) != 2 or 0 in shape or cells.dtype.kind not in "biuf":
        return None
    dtype = np.dtype(float_type(cells.dtype))
    size = math.prod(cells.shape) * (dtype.itemsize + 4 * is_sparse)
    if options.on_disk is None and size <= min(_LARGEST_LOADED, memory_limit() / 4):
        return None
    by_columns = is_sparse and stored.attrs.get("encoding-type") != "csr_matrix"
    is_selected = options.drop or options.columns or options.feature_type
    if by_columns or (options.transpose and (is_sparse or is_selected)):
        if options.on_disk is None:
            return None
        raise ValueError(
            "--on-disk reads blocks of samples, which it cannot do from a CSC matrix, nor with "
            "--transpose of a sparse matrix or after a choice of columns. Save it with samples "
            "in rows, as CSR if it is sparse."
        )
    axis = int(options.transpose)
    chunks = getattr(stored, "chunks", None) or getattr(stored, "encoding", {}).get("chunks")
    chunks = stored.chunking() if hasattr(stored, "chunking") else chunks  # netCDF4's
    chunk = chunks[axis] if isinstance(chunks, tuple | list) else 1
    in_row = math.prod(cells.shape) / shape[axis]
    length = block_length(in_row, chunk)
    require_dense((min(length, shape[axis]), math.ceil(in_row)))
    return OnDisk(path.resolve(), key, (shape[0], shape[1]), dtype, length, is_sparse, is_decoded)
