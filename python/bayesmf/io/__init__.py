"""Read a labelled matrix from the files that people keep them in."""

from ._matrix import Matrix
from ._read import read

__all__ = ["Matrix", "read"]
