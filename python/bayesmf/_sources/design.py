"""Covariates as the columns of numbers that the core takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmf._sources.frames import as_pandas
from bayesmf._sources.labels import is_counter, is_frame, matched, plain
from bayesmf._sources.sides import is_series

if TYPE_CHECKING:
    import pandas as pd


_LEAST_OWN_SHARE = 1e-6  # of a column's norm, that the earlier ones do not explain


@dataclass(frozen=True)
class Design:
    """How each covariate is coded. Text and categories get an indicator for each level.

    As in R's model matrices, the first level is the baseline and has none, unless the
    model has no other intercept for each feature.
    """

    columns: list[str]
    levels: list[list[str] | None]  # None for a number
    has_baseline: list[bool]

    @classmethod
    def of(cls, frame: pd.DataFrame, has_offsets: bool) -> Design:
        levels = [_levels(column) for _, column in frame.items()]
        before = np.cumsum([0, *(own is not None for own in levels)])[:-1]
        return cls(list(map(str, frame.columns)), levels, [has_offsets or bool(n) for n in before])

    @classmethod
    def of_categories(cls, frame: pd.DataFrame) -> Design:
        """Every covariate is a category, also if its levels are numbered, and has no baseline."""
        levels = [_levels(_as_category(column, str(name))) for name, column in frame.items()]
        return cls(list(map(str, frame.columns)), levels, [False] * len(levels))

    @property
    def names(self) -> list[str]:
        """The names of the coded columns."""
        return [
            name if level is None else f"{name}={level}"
            for name, levels, skip in zip(self.columns, self.levels, self.has_baseline, strict=True)
            for level in ([None] if levels is None else levels[skip:])
        ]

    def check_independent(self, coded: np.ndarray, has_offsets: bool) -> None:
        """The core checks this too, but cannot name the covariate."""
        if (place := first_dependent(coded, has_offsets)) is not None:
            raise ValueError(
                f"The covariates are collinear: {self.names[place]!r} "
                f"follows from those before it{' and the offsets' * has_offsets}, so their effects "
                "cannot be told apart. Leave it out."
            )

    def coded(self, frame: pd.DataFrame) -> np.ndarray:
        given = list(map(str, frame.columns))
        by_name = not (is_counter(given) or is_counter(self.columns) or given == self.columns)
        if (by_name and not {*self.columns} <= {*given}) or (
            not by_name and len(given) != len(self.columns)
        ):
            raise ValueError(
                f"The model was fitted with the covariates {self.columns}, but these are {given}. "
                "Give the same ones."
            )
        parts = []
        for place, name in enumerate(self.columns):
            column, levels = (
                frame.iloc[:, given.index(name) if by_name else place],
                self.levels[place],
            )
            if column.isna().any():
                raise ValueError(
                    f"The covariate {name!r} is missing at row {plain(column.isna().idxmax())!r}. "
                    "Fill it in, or leave that sample out."
                )
            coded = _number(column, name) if levels is None else _indicators(column, name, levels)
            parts.append(coded[:, int(levels is not None and self.has_baseline[place]) :])
        return np.ascontiguousarray(np.hstack([np.empty((len(frame), 0)), *parts]))


def first_dependent(coded: np.ndarray, has_offsets: bool) -> int | None:
    """Return the first coded column that follows from those before it and any offsets, or None."""
    columns = np.column_stack([np.ones((len(coded), int(has_offsets))), np.nan_to_num(coded)])
    own = np.zeros(columns.shape[1])  # columns beyond the number of rows have nothing of their own
    own[: len(coded)] = np.abs(np.diag(np.linalg.qr(columns, "r")))
    dependent = own <= _LEAST_OWN_SHARE * np.linalg.norm(columns, axis=0)
    return int(dependent.argmax()) - has_offsets if dependent.any() else None


def covariate_frame(given: Any, n_rows: int, row_labels: pd.Index | None) -> pd.DataFrame:
    """Covariates in any form, with a row for each sample in the samples' order."""
    import pandas as pd

    given = as_pandas(given.compute() if hasattr(given, "compute") else given)
    given = given.toarray() if hasattr(given, "toarray") else given
    has_labels = is_frame(given) or is_series(given)
    try:
        frame = pd.DataFrame(given).infer_objects()
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"covariates must be a table with a row for each sample ({error})."
        ) from None
    if has_labels:
        frame = matched(frame, row_labels, 0, "covariates")
    if len(frame) != n_rows:
        raise ValueError(
            f"covariates has {len(frame)} rows, but X has {n_rows}. Give a row for each sample."
        )
    return frame


def _levels(column: pd.Series) -> list[str] | None:
    if column.dtype.kind in "biufmM":
        return None
    present = column.dropna().astype("category").cat.remove_unused_categories()
    return list(dict.fromkeys(map(str, present.cat.categories)))


def _as_category(column: pd.Series, name: str) -> pd.Series:
    if column.dtype.kind in "iuf":
        values = column.dropna()
        if (values % 1 != 0).any() or values.nunique() > max(len(values) / 2, 2):
            raise ValueError(
                f"The covariate {name!r} looks like a quantity, but those of counts must be "
                "categories, such as batches. Cut it into a few bins, or convert it to text."
            )
    elif column.nunique() == len(column) > 2:
        raise ValueError(
            f"The covariate {name!r} differs in every row, as names of samples do, so its effects "
            "would replace the components. Give a category that samples share, such as the batch."
        )
    return _whole_as_integers(column).astype("category")


def _whole_as_integers(column: pd.Series) -> pd.Series:
    """So that 2.0 names the same level as 2."""
    is_whole = column.dtype.kind == "f" and (column.dropna() % 1 == 0).all()
    return column.astype("Int64") if is_whole else column


def _number(column: pd.Series, name: str) -> np.ndarray:
    if column.dtype.kind not in "biuf":
        raise ValueError(
            f"The covariate {name!r} holds {column.dtype}, where a number is needed. Convert it, "
            "or fit with it as text to give each value its own effect."
        )
    return column.to_numpy(np.float64)[:, None]


def _indicators(column: pd.Series, name: str, levels: list[str]) -> np.ndarray:
    import pandas as pd

    codes = pd.Index(levels).get_indexer(
        pd.Index(_whole_as_integers(column).astype(object).map(str))
    )
    if (codes < 0).any():
        row = int(np.argmax(codes < 0))
        raise ValueError(
            f"The covariate {name!r} has the level {str(column.iloc[row])!r} at row "
            f"{plain(column.index[row])!r}, which the fit did not see; it saw {levels[:10]}. "
            "Correct it, or fit again with samples of that level."
        )
    return (codes[:, None] == np.arange(len(levels))).astype(np.float64)
