"""Formats that hold arrays in groups: HDF5 and Zarr, and AnnData in either."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import annotations, choose_array, require_array
from ._matrix import Matrix, labelled
from ._on_disk import left_on_disk, opened
from ._options import ReadOptions
from ._resources import import_extra, require_sparse
from ._wording import listed


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def _shapes(group: Any, depth: int = 8) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The path and shape of each array. Links can make a cycle, so the depth has a limit."""
    for name in group:
        member = group.get(name)
        if hasattr(member, "shape"):
            yield name, member.shape or ()
        elif hasattr(member, "keys") and depth:
            yield from ((f"{name}/{inner}", shape) for inner, shape in _shapes(member, depth - 1))


def read_group(path: Path, options: ReadOptions) -> Matrix:
    """Read one array of an HDF5 file or a Zarr store."""
    notes: tuple[str, ...] = ()
    with opened(path) as root:
        if hasattr(root, "shape"):
            key = None
        elif "obs" in root and "var" in root:
            return read_anndata(path, options)
        else:
            key, notes = choose_array(dict(_shapes(root)), options.key and options.key.strip("/"))
        stored = root[key] if key else root
        if on_disk := left_on_disk(path, key, stored, options):
            return labelled(on_disk, notes=notes)
        require_array(stored.shape, stored.dtype)
        return labelled(np.asarray(stored[...]), notes=notes)


def read_anndata(path: Path, options: ReadOptions) -> Matrix:
    """Read ``X`` or one layer of an AnnData file, which has cells in rows, and nothing else."""
    anndata = import_extra("anndata", "anndata", "Reading AnnData")
    with opened(path) as file:
        choices = {"X": "X"} if "X" in file else {}
        choices |= {name: f"layers/{name}" for name in file.get("layers", ())}
        if not choices or "obs" not in file or "var" not in file:
            raise ValueError("It holds no AnnData matrix. Save it with AnnData.write_h5ad.")
        if (options.key or "X") not in choices:
            raise ValueError(f"Choose one of its matrices with --key: {listed(choices, 10)}.")
        key = choices[options.key or "X"]
        stored = file[key]
        values = left_on_disk(path, key, stored, options)
        if values is None:
            if hasattr(stored, "dtype"):
                require_array(stored.shape, stored.dtype)
            else:
                require_sparse(tuple(map(int, stored.attrs["shape"])), stored["data"].size)
            values = anndata.io.read_elem(stored)
        cells, genes = map(anndata.io.read_elem, (file["obs"], file["var"]))
    return labelled(
        values,
        cells.index,
        genes.index,
        sample_annotations=annotations(cells),
        feature_annotations=annotations(genes),
    )
