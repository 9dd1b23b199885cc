"""A pickle names the module of each class in it, so a released module's name stays importable."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# The name in a release: the module's present name, and what pickles may ask of it.
_MOVED = {
    "_anndata": ("_estimators.anndata", "fit_anndata"),
    "_incremental": ("_estimators.incremental", "IncrementalNMF"),
    "_load": ("_estimators.load", "load"),
    "_model_file": ("_results.factors", "Fitted"),
    "_nmf": ("_estimators.nmf", "BayesianNMF"),
    "_noise": ("_results.noise", "Noise", "NoiseCandidate"),
    "_progress": ("_estimators.progress", "Progress"),
    "_robust": ("_estimators.robust", "RobustMF"),
    "_warnings": ("_estimators.warnings", "BayesMFWarning"),
}


class _FormerModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        home, *names = _MOVED[self.__name__.removeprefix("bayesmf.")]
        if name not in names:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"bayesmf.{home}"), name)


def register() -> None:
    """Make the former names importable. Nothing is loaded until a pickle asks for it."""
    for name in _MOVED:
        sys.modules[f"bayesmf.{name}"] = _FormerModule(f"bayesmf.{name}")
