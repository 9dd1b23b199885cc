"""Where each public name is defined, and the module names that released pickles hold."""

import sys
from importlib import import_module
from typing import Any

_HOMES = {
    "BayesMFWarning": "_estimators.warnings",
    "BayesianImputer": "_estimators.imputer",
    "BayesianNMF": "_estimators.nmf",
    "CountNMF": "_estimators.counts",
    "Fitted": "_results.factors",  # not public, but in every pickle of a fitted estimator
    "IncrementalNMF": "_estimators.incremental",
    "IncrementalRobustMF": "_estimators.incremental_robust",
    "Noise": "_results.noise",
    "NoiseCandidate": "_results.noise",
    "Progress": "_estimators.progress",
    "RobustMF": "_estimators.robust",
    "Stability": "_diagnostics.stability",
    "compare_ranks": "_diagnostics.ranks",
    "fit_anndata": "_estimators.anndata",
    "load": "_estimators.load",
    "stability": "_diagnostics.stability",
}

# A pickle names the module of each class in it. This module answers for those that have moved.
_MOVED = "_anndata _incremental _load _model_file _nmf _noise _progress _robust _warnings"
sys.modules.update({f"bayesmf.{name}": sys.modules[__name__] for name in _MOVED.split()})


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesmf' has no attribute {name!r}")
    return getattr(import_module(f"bayesmf.{_HOMES[name]}"), name)
