"""Arrays with CF conventions: netCDF4 decodes those in files, and xarray those in Zarr stores."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import choose_array, from_array, load_array
from ._matrix import Matrix, labelled
from ._on_disk import decoded, opened_netcdf
from ._options import ReadOptions
from ._resources import import_extra


def _variables(group: Any) -> dict[str, Any]:
    """The variables of a group and of those inside it, by path."""
    found = {f"{group.path}/{name}".lstrip("/"): v for name, v in group.variables.items()}
    for inner in group.groups.values():
        found |= _variables(inner)
    return found


def read_netcdf(path: Path, options: ReadOptions) -> Matrix:
    """Read the one variable that is no coordinate, or the one that is named."""
    with opened_netcdf(path) as file:
        variables = {k: v for k, v in _variables(file).items() if np.dtype(v.dtype).kind in "iuf"}
        size = sum(v.size * v.dtype.itemsize for v in variables.values())
        if file.disk_format == "NETCDF3" and path.stat().st_size < size:
            raise EOFError("it is too short for its variables")  # netCDF4 would give zeros
        roles = "bounds", "climatology", "coordinates", "ancillary_variables", "cell_measures"
        aside = " ".join(str(getattr(v, role, "")) for v in variables.values() for role in roles)
        shapes = {
            name: tuple(n for n in v.shape if n != 1) if v.ndim > 2 else v.shape
            for name, v in variables.items()
            if v.name not in aside.split() or name == options.key
        }
    return read_decoded(path, *choose_array(shapes, options.key), options)


def _coordinate(variable: Any, dimension: str) -> Any:
    """The labels along one dimension, or None. Times become dates."""
    if hasattr(variable, "coords"):  # xarray's
        return variable.indexes.get(dimension)
    netcdf, group = import_extra("netCDF4", "netcdf", "Reading netCDF"), variable.group()
    near = {**(group.parent or group).variables, **group.variables}
    for name in dimension, *getattr(variable, "coordinates", "").split():
        if name in near and near[name].dimensions[:1] == (dimension,):
            labels, units = near[name][:], getattr(near[name], "units", "")
            if labels.dtype.kind == "S" and labels.ndim == 2:
                return netcdf.chartostring(labels)
            if re.match(r"(days|hours|minutes|\w*seconds) since \d", units):
                labels = netcdf.num2date(labels, units, getattr(near[name], "calendar", "standard"))
            return labels if labels.ndim == 1 else None
    return None


def read_decoded(path: Path, key: str, notes: tuple[str, ...], options: ReadOptions) -> Matrix:
    """Read a variable with its coordinates as labels. A 3-D one has a row for each first index."""
    with decoded(path, key) as variable:
        names = variable.dims if path.is_dir() else variable.dimensions
        values = load_array(path, key, variable, options, is_decoded=True)
        kept = [k for k, n in enumerate(variable.shape) if n != 1 or variable.ndim == 2]
        axes = [_coordinate(variable, names[k]) for k in kept]
    values = values if values.ndim == 2 else values.squeeze()
    if values.ndim != 3:
        return labelled(values, *axes[:2], notes=notes)
    first, second, third = (names[k] for k in kept)
    if options.bands_first or re.match(r"phony_dim|y$|lat|row", first):
        return from_array(values, options, notes)
    texts = [range(1, n + 1) if a is None else a for a, n in zip(axes, values.shape, strict=True)]
    features = [f"{a!s} {b!s}" for a in texts[1] for b in texts[2]]
    note = f"There is a row for each {first}, and a column for each {second} and {third}."
    return labelled(values.reshape(len(values), -1), axes[0], features, notes=(*notes, note))
