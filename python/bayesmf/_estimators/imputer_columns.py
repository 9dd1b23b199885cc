"""Which columns of the imputer's table are numbers, which are categories, and which pass through.

The core sees only numbers. A level becomes its place in the list of its column's levels.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmf._sources.labels import plain

if TYPE_CHECKING:
    import pandas as pd

_UNKNOWN_LEVEL = -1.0
_MOST_LEVELS = 100  # of text that is taken for a category unasked
_FEW_VALUES = 12  # numerals with no more distinct values than this are taken for labels
_NAME_OF_CODE = re.compile(r"(?i)(^|[^a-z])(id|zip|(zip|post|postal|bar)?code|(tele)?phone)$")
_NAME_OF_SUBJECT = re.compile(
    r"(?i)(first|last|sur)?.?name|subject|patient|participant|sample|e-?mail"
)
_DATE = re.compile(r"\d{4}[-/.]\d\d?([-/.]\d\d?.*)?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,})[-/. ]\d{2,4}.*")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[012])(0[1-9]|[12]\d|3[01])")
_NON_DETECT = re.compile(r"(?i)[<>≤≥]=? ?([\d.,]+|[a-z]*(lo[dq]|dl|rl))|n\.?d\.?|bdl|b?lo[dq]")


@dataclass(frozen=True)
class Schema:
    """What the fit made of the table. Columns are given by their places."""

    levels: dict[int, list[Any]] = field(default_factory=dict)
    passed: dict[int, str] = field(default_factory=dict)  # with what each seems to hold
    time_step: tuple[str, int] | None = None  # see imputer_time.py
    unique: dict[int, list[str]] = field(default_factory=dict)  # text that only one row has

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Schema:
        parts = json.loads(text)
        levels, passed, unique = (
            {int(place): value for place, value in parts.get(name, {}).items()}
            for name in ("levels", "passed", "unique")
        )
        return cls(levels, passed, parts.get("time_step") and tuple(parts["time_step"]), unique)

    def without_unique_text(self) -> Schema:
        """Such a level is one row's cell, and may be a name. So it is given a number instead."""
        levels = dict(self.levels)
        for place, texts in self.unique.items():
            names = {text: f"(rare level {number})" for number, text in enumerate(texts, 1)}
            levels[place] = [names.get(level, level) for level in levels[place]]
        return replace(self, levels=levels, unique={})

    @property
    def is_numeric(self) -> bool:
        return not self.levels and not self.passed

    def encoded(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame with numbers for levels, and NaN in the columns that pass through."""
        frame = frame.copy(deep=False)
        for place in self.passed:
            frame.isetitem(place, np.full(len(frame), np.nan, np.float32))
        for place, levels in self.levels.items():
            codes = {level: code for code, level in enumerate(levels)}
            cells, distinct = _factorized(frame.iloc[:, place])
            known = [codes.get(_key(value), _UNKNOWN_LEVEL) for value in distinct]
            frame.isetitem(place, np.array([*known, np.nan], np.float32)[cells])
        return frame

    def decoded(self, place: int, column: pd.Series, filled: np.ndarray) -> pd.Series:
        """Return one column of the input with the core's fills in it, and of its own type."""
        if place in self.passed:
            return column
        if place not in self.levels:
            return _with_numbers(column, filled)
        import pandas as pd

        missing = _factorized(column)[0] < 0
        levels = self.levels[place]
        if isinstance(column.dtype, pd.CategoricalDtype):
            own = {_key(value): value for value in column.cat.categories}
            column = column.cat.add_categories([level for level in levels if level not in own])
            levels = [own.get(level, level) for level in levels]
        elif column.dtype.kind == "f" and any(isinstance(level, str | bool) for level in levels):
            column = column.astype(object)  # it is wholly missing, so it has lost its type
        column = column.copy()
        if missing.any():
            column.iloc[np.flatnonzero(missing)] = [levels[int(code)] for code in filled[missing]]
        return column


def _with_numbers(column: pd.Series, filled: np.ndarray) -> pd.Series:
    """Integers stay so, unless a censored one has been replaced."""
    import pandas as pd

    result = pd.Series(filled, column.index, name=column.name)
    if column.dtype.kind == "f" and not isinstance(column.dtype, pd.SparseDtype):
        return result.astype(column.dtype)
    if column.dtype.kind not in "iu" or isinstance(column.dtype, pd.SparseDtype):
        return result
    missing = column.isna().to_numpy()
    if (column[~missing].to_numpy(filled.dtype) != filled[~missing]).any():
        return result
    column, limits = column.copy(), np.iinfo(getattr(column.dtype, "numpy_dtype", np.int64))
    if missing.any():
        column.iloc[np.flatnonzero(missing)] = filled[missing].round().clip(limits.min, limits.max)
    return column


def _key(value: object) -> Any:
    """A level as a model file holds it."""
    return tuple(key) if isinstance(key := plain(value), list) else key


def _factorized(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each cell's place among the distinct values, or -1 if it is missing or blank."""
    cells, distinct = column.factorize(sort=column.dtype.name == "category")
    is_blank = [isinstance(value, str) and not value.strip() for value in distinct]
    places = np.where(is_blank, -1, np.cumsum(np.logical_not(is_blank)) - 1)
    values = [value for value, blank in zip(distinct, is_blank, strict=True) if not blank]
    return np.append(places, -1).astype(np.intp)[cells], values


def _is_numeral(value: object) -> bool:
    try:
        float(str(value))
    except ValueError:
        return False
    return True


def _is_code(label: object, texts: Iterable[str]) -> bool:
    """Whether whole numbers only name things, by their column's name or by how they are written."""
    texts = list(texts)
    words = re.sub(r"(?<=[a-z])(?=I[dD]$|Code$)", " ", str(label))
    has_zeros = any(re.fullmatch(r"0\d{2,}", text) for text in texts)
    return bool(_NAME_OF_CODE.search(words)) or has_zeros


def kind_of(label: object, column: pd.Series) -> str:
    """Return "numbers", "category", or what a column holds that must not be invented."""
    if column.dtype.kind in "mM" or column.dtype.name.startswith("period"):
        return "dates"
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(np.float64, na_value=np.nan)
        numbers = numbers[np.isfinite(numbers)]
        if len(numbers) == 0 or (numbers % 1).any():
            return "numbers"
        if all(_COMPACT_DATE.fullmatch(f"{number:.0f}") for number in numbers[:1000]):
            return "dates"
        return "codes" if _is_code(label, []) else "numbers"
    cells, values = _factorized(column)
    is_repeated = len(values) <= max(2, (cells >= 0).sum() / 2)
    if column.dtype.name == "category":
        return "category" if is_repeated or len(values) <= _FEW_VALUES else "identifiers"
    if values and all(isinstance(value, bool | np.bool_) for value in values):
        return "category"
    if any(hasattr(value, "isoformat") for value in values):
        return "dates"
    if not any(isinstance(value, str) for value in values):
        typed = column.infer_objects()
        return kind_of(label, typed) if typed.dtype.kind in "iuf" else "numbers"
    texts = [str(value).strip() for value in values]
    words = [text for text in texts if not _is_numeral(text)]
    if all(_COMPACT_DATE.fullmatch(text) for text in texts) or (
        words and all(map(_DATE.fullmatch, texts))
    ):
        return "dates"
    if _is_code(label, texts):
        return "codes"
    if _NAME_OF_SUBJECT.fullmatch(str(label)):
        return "identifiers"
    if not words and (len(texts) > _FEW_VALUES or not all(map(str.isdigit, texts))):
        return "numbers"
    _refuse_words_among_numbers(label, words, len(texts) - len(words))
    is_long = np.mean([len(text.split()) for text in texts]) > 8
    if is_repeated and len(values) <= _MOST_LEVELS and not (is_long and len(values) > _FEW_VALUES):
        return "category"
    return "free text" if any(" " in text for text in texts) else "identifiers"


def _refuse_words_among_numbers(label: object, words: list[str], n_numerals: int) -> None:
    limits = [word for word in words if _NON_DETECT.fullmatch(word)]
    if limits and n_numerals > 1:
        raise ValueError(
            f"Column {label!r} of X holds {limits[0]!r} among numbers, which marks a value beyond "
            "a detection limit. Put the limit in such cells, and give it as detection_limits, or "
            "mark the cells with censored. If the column is a category, list it in categorical."
        )
    if words and n_numerals > max(_FEW_VALUES, len(words)):
        raise ValueError(
            f"Column {label!r} of X holds {words[0]!r} among numbers. Replace that by NaN if the "
            "value is missing. If the column is a category, list it in categorical."
        )


def place_of(column: object, labels: Any, width: int, argument: str) -> int:
    """Return the place of a column that is given by its label, or else by its place."""
    if labels is not None and column in (names := list(labels)):
        return names.index(column)
    if (
        isinstance(column, Integral)
        and not isinstance(column, bool)
        and -width <= int(column) < width
    ):
        return int(column) % width
    raise ValueError(f"{argument} names the column {column!r}, which X does not have.")


def schema_of(frame: pd.DataFrame, categorical: Any) -> Schema:
    """Decide what each column is. Those in a list `categorical` are categories in any case."""
    listed = [] if isinstance(categorical, str) else categorical
    forced = {place_of(name, frame.columns, frame.shape[1], "categorical") for name in listed}
    schema = Schema()
    for place, (label, column) in enumerate(frame.items()):
        kind = "category" if place in forced else kind_of(label, column)
        if kind == "category":
            cells, values = _factorized(column)
            levels = [_key(value) for value in values]
            once = [levels[code] for code in np.flatnonzero(np.bincount(cells[cells >= 0]) == 1)]
            if texts := [level for level in once if isinstance(level, str)]:
                schema.unique[place] = texts
            if column.dtype.name != "category":
                levels.sort(key=lambda level: (isinstance(level, str), level))
            if levels:
                schema.levels[place] = levels
        elif kind != "numbers":
            schema.passed[place] = kind
    return schema
