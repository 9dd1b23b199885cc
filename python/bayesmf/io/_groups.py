"""Formats that hold arrays in groups: HDF5 and Zarr, and AnnData in either."""

import warnings
from pathlib import Path
from typing import Any

from scipy import sparse

from ._arrays import arrays_in, choose_array, from_array, load_array
from ._matrix import Matrix, as_annotations, labelled, with_notes
from ._netcdf import read_decoded, read_netcdf
from ._on_disk import left_on_disk, opened
from ._options import ReadOptions
from ._resources import import_extra, require_sparse

_CF_ATTRIBUTES = {"_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"}
_CF_ATTRIBUTES |= {"valid_range", "valid_min", "valid_max", "_ARRAY_DIMENSIONS", "DIMENSION_LIST"}


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def _is_frame(member: Any) -> bool:
    """Whether AnnData could have written it: as a group or, before 0.7, as an array of records."""
    return member is not None and (not hasattr(member, "dtype") or bool(member.dtype.names))


def _has_conventions(array: Any) -> bool:
    """Whether a stored array is packed, has fill values or has coordinates."""
    names = getattr(getattr(array, "metadata", None), "dimension_names", None)  # Zarr 3's
    return bool(names or _CF_ATTRIBUTES.intersection(array.attrs))


def read_group(path: Path, options: ReadOptions) -> Matrix:
    """Read one array of an HDF5 file or a Zarr store."""
    with opened(path) as root:
        if hasattr(root, "shape"):
            if _has_conventions(root):
                raise ValueError(f"Name the store that holds it, and pass --key {path.name}.")
            return from_array(load_array(path, "", root, options), options)
        if _is_frame(root.get("obs")) and _is_frame(root.get("var")):
            return read_anndata(path, options)
        arrays = dict(arrays_in(root))
        shapes = {name: array.shape or () for name, array in arrays.items()}
        for name in root:
            if f"{name}/barcodes" in shapes and f"{name}/indptr" in shapes:
                shapes[name] = tuple(root[name]["shape"])
        if path.is_dir() or not any("DIMENSION_LIST" in array.attrs for array in arrays.values()):
            key, notes = choose_array(shapes, options.key)
            if key not in arrays:
                return with_notes(_read_tenx(root[key], options), *notes)
            if _has_conventions(root[key]):
                return read_decoded(path, key, notes, options)
            return from_array(load_array(path, key, root[key], options), options, notes)
    return read_netcdf(path, options)  # under another name


def _read_tenx(group: Any, options: ReadOptions) -> Matrix:
    """Read Cell Ranger's matrix, whose CSC of genes x cells is the CSR of cells x genes."""
    if options.on_disk:
        raise ValueError("--on-disk cannot read 10x's .h5. Leave it out, or save it as .h5ad.")
    shape = tuple(map(int, group["shape"]))[::-1]
    require_sparse(shape, group["data"].size)
    values = sparse.csr_array(tuple(group[n][...] for n in ("data", "indices", "indptr")), shape)
    places = {"name": "gene_names", "id": "genes"}  # until version 3
    if "features" in group:
        places = {name: f"features/{name}" for name in ("name", "id", "feature_type", "genome")}
    facts = {name: group[at].asstr("utf-8")[...] for name, at in places.items() if at in group}
    barcodes = group["barcodes"].asstr("utf-8")[...]
    return labelled(values, barcodes, facts.pop("name"), feature_annotations=facts)


def read_anndata(path: Path, options: ReadOptions) -> Matrix:
    """Read ``X``, ``raw/X`` or one layer of an AnnData file, which has cells in rows."""
    anndata = import_extra("anndata", "anndata", "Reading AnnData")
    with opened(path) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of old versions, and of repeated names
        if "obs" not in file or "var" not in file:
            raise ValueError("It holds no AnnData matrix. Save it with AnnData.write_h5ad.")
        layers = ["X"] * ("X" in file) + list(file.get("layers", ()))
        layers += ["raw/X"] * ("raw/X" in file)
        name, notes = choose_array(
            dict.fromkeys(layers, (1, 1)), (options.key or "X").removeprefix("layers/")
        )
        key = name if name in ("X", "raw/X") else f"layers/{name}"
        stored = file[key]
        if hasattr(file["obs"], "dtype"):  # an old version, which anndata reads only as a whole
            data = (anndata.read_zarr if path.is_dir() else anndata.read_h5ad)(path)
            values, cells, genes = data.X if name == "X" else data.layers[name], data.obs, data.var
        else:
            if hasattr(stored, "dtype"):
                values = load_array(path, key, stored, options)
            elif (values := left_on_disk(path, key, stored, options)) is None:
                require_sparse(tuple(map(int, stored.attrs["shape"])), stored["data"].size)
                values = anndata.io.read_elem(stored)
            cells = anndata.io.read_elem(file["obs"])
            genes = anndata.io.read_elem(file["raw/var" if name == "raw/X" else "var"])
    return labelled(
        values,
        cells.index,
        genes.index,
        sample_annotations=as_annotations(cells),
        feature_annotations=as_annotations(genes),
        notes=notes,
    )
