"""Formats that hold arrays in groups: HDF5 and Zarr, and AnnData in either."""

import warnings
from pathlib import Path
from typing import Any

from scipy import sparse

from ._arrays import arrays_in, choose_array, read_stored, require_array
from ._matrix import Matrix, as_annotations, labelled, with_notes
from ._on_disk import left_on_disk, opened
from ._options import ReadOptions
from ._resources import import_extra, require_sparse


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def _is_frame(member: Any) -> bool:
    """Whether AnnData could have written it: as a group or, before 0.7, as an array of records."""
    return member is not None and (not hasattr(member, "dtype") or bool(member.dtype.names))


def read_group(path: Path, options: ReadOptions) -> Matrix:
    """Read one array of an HDF5 file or a Zarr store."""
    with opened(path) as root:
        if hasattr(root, "shape"):
            return read_stored(path, None, root, options)
        if _is_frame(root.get("obs")) and _is_frame(root.get("var")):
            return read_anndata(path, options)
        shapes = {name: array.shape or () for name, array in arrays_in(root)}
        for name in root:
            if f"{name}/barcodes" in shapes and f"{name}/indptr" in shapes:
                shapes[name] = tuple(root[name]["shape"])
        key, notes = choose_array(shapes, options.key and options.key.strip("/"))
        if hasattr(root[key], "shape"):
            return with_notes(read_stored(path, key, root[key], options), *notes)
        return with_notes(_read_tenx(root[key], options), *notes)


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
    """Read ``X`` or one layer of an AnnData file, which has cells in rows, and nothing else."""
    anndata = import_extra("anndata", "anndata", "Reading AnnData")
    with opened(path) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of old versions, and of repeated names
        if "obs" not in file or "var" not in file:
            raise ValueError("It holds no AnnData matrix. Save it with AnnData.write_h5ad.")
        layers = ["X"] * ("X" in file) + list(file.get("layers", ()))
        name, notes = choose_array(dict.fromkeys(layers, (1, 1)), options.key or "X")
        key = "X" if name == "X" else f"layers/{name}"
        stored = file[key]
        if hasattr(file["obs"], "dtype"):  # an old version, which anndata reads only as a whole
            data = (anndata.read_zarr if path.is_dir() else anndata.read_h5ad)(path)
            values, cells, genes = data.X if name == "X" else data.layers[name], data.obs, data.var
        else:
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
        sample_annotations=as_annotations(cells),
        feature_annotations=as_annotations(genes),
        notes=notes,
    )
