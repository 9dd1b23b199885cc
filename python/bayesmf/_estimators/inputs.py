"""How a factorization reads a matrix and its side data, for a fit or as new rows."""

from __future__ import annotations

from typing import Any, ClassVar

from sklearn.utils.validation import check_is_fitted

from bayesmf._estimators.base import Estimator
from bayesmf._estimators.settings import word
from bayesmf._sources.design import Design, covariate_frame
from bayesmf._sources.dispatch import as_matrix
from bayesmf._sources.frames import tables_in
from bayesmf._sources.labels import check_same_columns
from bayesmf._sources.protocol import Source
from bayesmf._sources.sides import Sides, aligned
from bayesmf._sources.views import joined, parts_of


class MatrixEstimator(Estimator):
    """An estimator whose input may be sparse, on disk or in Dask, and may have side data."""

    _side_data: ClassVar[tuple[str, ...]] = ()  # which of std, censored and covariates it takes

    @property
    def _outlier_grid(self) -> Any:
        return None

    @property
    def _has_offsets(self) -> bool:
        return False

    def _matrix(self, X: Any, unstored_missing: bool = False) -> Source:
        # In one image a row's outliers depend on the rows above and below it.
        grid = self._outlier_grid
        one_image = isinstance(grid, str) and grid == "matrix"
        unstored = word(self, "unstored", "zero", "missing")
        matrix = as_matrix(X, "missing" if unstored_missing else unstored, one_image)
        self._check_takes(censored=matrix.sides.censored)
        return matrix

    def _check_takes(self, **sides: Any) -> None:
        for name, side in sides.items():
            if side is not None and name not in self._side_data:
                others = (
                    "RobustMF or CountNMF" if name == "covariates" else "RobustMF or BayesianNMF"
                )
                what = "censored cells" if name == "censored" else name
                raise ValueError(f"{type(self).__name__} cannot take {what}. Use {others}.")

    def _design(self, covariates: Any) -> Design:
        """Return how a fit codes this table of covariates."""
        design = Design.of(covariates, self._has_offsets)
        design.check_independent(design.coded(covariates), self._has_offsets)
        return design

    def _with_sides(
        self,
        matrix: Source,
        design: Design | None,
        std: Any = None,
        censored: Any = None,
        covariates: Any = None,
    ) -> tuple[Source, Design | None]:
        """Join side data to the matrix. Without a `design`, the covariates get a new one."""
        self._check_takes(std=std, censored=censored, covariates=covariates)
        std, censored = (parts_of(side) if tables_in(side) else side for side in (std, censored))
        where = matrix.shape, matrix.row_labels, matrix.column_labels
        if covariates is not None:
            frame = covariate_frame(covariates, matrix.shape[0], matrix.row_labels)
            design = design or self._design(frame)
            covariates = design.coded(frame)
        sides = Sides(
            None if std is None else aligned(std, "std", *where),
            matrix.sides.censored if censored is None else aligned(censored, "censored", *where),
            covariates,
        )
        return matrix.with_sides(sides) if sides else matrix, design

    def _overrules_unstored(self, matrix: Source) -> bool:
        """Whether the input, a long table, says that absent cells are missing rather than zero."""
        return self.unstored == "zero" and getattr(matrix, "unstored_missing", False)

    def _new_rows(self, X: Any, **sides: Any) -> Source:
        check_is_fitted(self)
        if (tables := tables_in(X)) is not None:
            X = joined(tables, self._fitted.column_labels)
        matrix = self._matrix(X, self._fitted.unstored_missing)
        check_same_columns(matrix.column_labels, self._fitted.column_labels)
        if matrix.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        self._check_takes(**sides)
        fitted = self._fitted
        had = {
            "std": fitted.has_std,
            "covariates": bool(fitted.design),
        }
        for name, was_given in had.items():
            if was_given and sides.get(name) is None:
                raise ValueError(
                    f"The model was fitted with {name}. Pass {name} for these rows too."
                )
            if not was_given and sides.get(name) is not None:
                raise ValueError(
                    f"The model was fitted without {name}. Fit it with {name}, or leave that out."
                )
        return self._with_sides(matrix, fitted.design, **sides)[0]
