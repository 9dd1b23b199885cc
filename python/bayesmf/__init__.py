"""Bayesian matrix factorization for real, messy matrices."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

if _TYPE_CHECKING:
    from bayesmf._anndata import fit_anndata
    from bayesmf._incremental import IncrementalNMF
    from bayesmf._load import load
    from bayesmf._nmf import BayesianNMF
    from bayesmf._noise import Noise, NoiseCandidate
    from bayesmf._progress import Progress
    from bayesmf._robust import RobustMF
    from bayesmf._warnings import BayesMFWarning

__version__ = "0.1.0"
__all__ = [
    "BayesMFWarning",
    "BayesianNMF",
    "IncrementalNMF",
    "Noise",
    "NoiseCandidate",
    "Progress",
    "RobustMF",
    "fit_anndata",
    "load",
]

# Everything loads on first use, so that the command line answers --help at once.
_HOMES = {
    "BayesMFWarning": "_warnings",
    "BayesianNMF": "_nmf",
    "IncrementalNMF": "_incremental",
    "Noise": "_noise",
    "NoiseCandidate": "_noise",
    "Progress": "_progress",
    "RobustMF": "_robust",
    "fit_anndata": "_anndata",
    "load": "_load",
}
_MODULES = ("datasets", "io", "plot", "special")


def __getattr__(name: str) -> _Any:
    if name in _HOMES:
        return getattr(_import_module(f"bayesmf.{_HOMES[name]}"), name)
    if name in _MODULES:
        return _import_module(f"bayesmf.{name}")
    raise AttributeError(f"module 'bayesmf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_MODULES, "__version__"])
