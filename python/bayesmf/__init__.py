"""Bayesian matrix factorization for real, messy matrices."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from bayesmf import _homes
from bayesmf._version import __version__ as __version__

if _TYPE_CHECKING:
    from bayesmf._diagnostics.ranks import compare_ranks
    from bayesmf._diagnostics.stability import Stability, stability
    from bayesmf._estimators.anndata import fit_anndata
    from bayesmf._estimators.counts import CountNMF
    from bayesmf._estimators.imputer import BayesianImputer
    from bayesmf._estimators.incremental import IncrementalNMF
    from bayesmf._estimators.incremental_robust import IncrementalRobustMF
    from bayesmf._estimators.load import load
    from bayesmf._estimators.nmf import BayesianNMF
    from bayesmf._estimators.progress import Progress
    from bayesmf._estimators.robust import RobustMF
    from bayesmf._estimators.warnings import BayesMFWarning
    from bayesmf._results.noise import Noise, NoiseCandidate

__all__ = [
    "BayesMFWarning",
    "BayesianImputer",
    "BayesianNMF",
    "CountNMF",
    "IncrementalNMF",
    "IncrementalRobustMF",
    "Noise",
    "NoiseCandidate",
    "Progress",
    "RobustMF",
    "Stability",
    "compare_ranks",
    "fit_anndata",
    "load",
    "stability",
]

_MODULES = ("datasets", "io", "plot", "special")


# Everything loads on first use, so that the command line answers --help at once.
def __getattr__(name: str) -> _Any:
    if name in __all__:
        return getattr(_homes, name)
    if name in _MODULES:
        return _import_module(f"bayesmf.{name}")
    raise AttributeError(f"module 'bayesmf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_MODULES, "__version__"])
