"""What every estimator shares: it holds one fit, which it can save, load and pickle."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from inspect import signature
from typing import Any, ClassVar, TypeVar, cast

from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from bayesmf._estimators.knowledge import saved_knowledge
from bayesmf._estimators.settings import switch
from bayesmf._results.factors import Fitted
from bayesmf._storage import migration, model_file
from bayesmf._storage.archive import FilePath
from bayesmf._storage.model_file import Contents

_Method = TypeVar("_Method", bound=Callable[..., Any])


def on_one_fit(method: _Method) -> _Method:
    """Run a method on the estimator as it is now, whatever another thread learns meanwhile."""

    @wraps(method)
    def on_snapshot(self: Any, *arguments: Any, **keywords: Any) -> Any:
        snapshot = object.__new__(type(self))
        snapshot.__dict__.update(self.__dict__)
        return method(snapshot, *arguments, **keywords)

    return cast(_Method, on_snapshot)


class Estimator(TransformerMixin, BaseEstimator):
    """The base of the factorizations and the imputer."""

    _saved_as: ClassVar[str]  # the name in a model file
    _fitted: Fitted
    n_features_in_: int

    @on_one_fit
    def save(
        self,
        path: FilePath,
        notes: dict[str, Any] | None = None,
        *,
        keep_data: bool = False,
        keep_scores: bool = True,
    ) -> None:
        """Write the model to an .npz file at exactly this path, whole or not at all.

        Parameters
        ----------
        path : str or path
            `bayesmf.load` opens it. A file that is replaced keeps its permissions.
        notes : dict, optional
            Anything that JSON can hold. It becomes the `notes_` of the loaded model. By default a
            loaded model keeps its own.
        keep_data : bool, default=False
            Whether the file may hold values of training rows: their covariates, or the rows that a
            stream or an imputer keeps. Without them the model still works on new rows.
        keep_scores : bool, default=True
            With False, the file holds nothing about single training rows: no scores, labels or
            noise scales, and no values either, whatever `keep_data` is.
        """
        check_is_fitted(self)
        keep_data, keep_scores = switch("keep_data", keep_data), switch("keep_scores", keep_scores)
        contents = self._contents(getattr(self, "notes_", {}) if notes is None else notes)
        if not (keep_data and keep_scores):
            contents = self._without_data(contents)
        if not keep_scores:
            contents = self._without_scores(contents)
        model_file.write(path, contents)

    def _contents(self, notes: dict[str, Any]) -> Contents:
        """Return the whole model, as a file would hold it."""
        # A subclass is loaded as its base, which would refuse the subclass's own parameters.
        base = next(kind for kind in type(self).__mro__ if "_saved_as" in vars(kind))
        parameters = {n: getattr(self, n) for n in signature(base).parameters if hasattr(self, n)}
        parameters |= saved_knowledge(parameters, self.n_features_in_, self._fitted.column_labels)
        return Contents(self._saved_as, parameters, self._fitted.gathered(), notes=notes)

    def _without_data(self, contents: Contents) -> Contents:
        """Return a copy that holds no cell or covariate of any training row."""
        raise NotImplementedError

    def _without_scores(self, contents: Contents) -> Contents:
        """Return a copy without whatever else `_without_data` left of single training rows."""
        return contents

    def _restore(self, contents: Contents) -> None:
        """Check what was read from a file, and take it on."""
        raise NotImplementedError

    def _adopt(self, fitted: Fitted) -> None:
        """Take on a fit, and set the attributes that follow from it."""
        raise NotImplementedError

    def _output_library(self) -> str:
        """What `set_output`, or else scikit-learn's configuration, asks `transform` to return."""
        own = getattr(self, "_sklearn_output_config", {})
        return own.get("transform", get_config()["transform_output"])

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": migration.VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        parameters = signature(type(self).__init__).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        state = defaults | migration.with_later_parameters(self._saved_as, state)
        version = state.pop("_format_version", migration.unmarked_version(self._saved_as))
        super().__setstate__(state)
        if "_fitted" in state and version != migration.VERSION:
            model, stream = migration.upgraded(
                version, self._saved_as, self._fitted.model, state.get("_stream", {})
            )
            fitted, notes = replace(self._fitted, model=model), state.get("notes_", {})
            self._restore(Contents(self._saved_as, {}, fitted, stream, notes))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
