"""Phrases that messages share."""

from collections.abc import Collection
from itertools import islice

FORMATS_READ = (
    "Besides text tables such as CSV, bayesmf reads .xlsx, .parquet, .npy, .npz, .mat, .gct, .mtx, "
    ".h5, .h5ad, netCDF, Zarr, images such as .tif and .png, and video, by the name's ending."
)


def quoted(text: object, limit: int = 50) -> str:
    """A user's text in quotes, shortened, with control characters made visible."""
    text = str(text)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def listed(names: Collection[object], limit: int = 5) -> str:
    """The first few of `names`, and how many more there are."""
    shown = ", ".join(quoted(name) for name in islice(names, limit))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """``1 cell``, ``1,200 cells``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
