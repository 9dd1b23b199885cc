"""The row and column labels of a DataFrame. pandas is imported only once there are some."""

from __future__ import annotations

import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def is_frame(X: object) -> bool:
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)


def labelled(values: Any, rows: pd.Index | None, columns: pd.Index | None) -> Any:
    """Return a DataFrame if there are row labels, and otherwise the array."""
    if rows is None:
        return values
    import pandas as pd

    return pd.DataFrame(values, index=rows, columns=columns, copy=False)


def plain(label: object) -> Any:
    if isinstance(label, tuple):
        return [plain(part) for part in label]
    if isinstance(label, np.number | np.bool_):
        label = label.item()
    return label if label is None or isinstance(label, str | int | float) else str(label)


def is_counter(labels: Any) -> bool:
    """Whether the labels only count from 0 or 1, as programs do where there are no names."""
    return any(all(str(label) == str(n) for n, label in enumerate(labels, n0)) for n0 in (0, 1))


def _key(label: str) -> str:
    """A label in a form that survives a spreadsheet, and the command line's own tables."""
    label = unicodedata.normalize("NFKC", label).removeprefix("'")
    with suppress(ValueError):
        if "." in label:
            return repr(float(label)).removesuffix(".0")
    return label


def any_among(own: Iterable[object], labels: Iterable[object]) -> bool:
    first, second = ({_key(str(plain(label))) for label in side} for side in (own, labels))
    return bool(first & second)


def positions_of(wanted: Iterable[object], found: Iterable[object]) -> np.ndarray:
    """Where each wanted label is among those found, or -1."""
    needed, present = ([str(plain(label)) for label in labels] for labels in (wanted, found))
    if not set(needed) <= set(present):
        needed, present = list(map(_key, needed)), list(map(_key, present))
    if needed == present:
        return np.arange(len(needed))
    here, there = Counter(needed), Counter(present)
    if repeats := [key for key in here if here[key] * there[key] > 1]:
        raise ValueError(
            f"The labels {', '.join(map(repr, repeats[:5]))} are repeated, so they cannot be "
            "matched. Remove the repeats, or give exactly the same labels in the same order."
        )
    place = {key: position for position, key in enumerate(present)}
    return np.array([place.get(key, -1) for key in needed], dtype=np.intp)


def matched(side: pd.DataFrame, labels: Any, axis: int, name: str) -> pd.DataFrame:
    """A frame that is given beside X, with `axis` in the order of X's `labels`."""
    places = places_in(side.axes[axis], labels, axis, name)
    return side.iloc[:, places] if axis else side.iloc[places]


def places_in(own: pd.Index, labels: Any, axis: int, name: str) -> np.ndarray | slice:
    """Where X's `labels` are among those of something that is given beside X.

    It stays as it is if either has no labels. A single value on that axis is for all of X's, unless
    it has the label of one of them.
    """
    if labels is None or own.equals(labels):
        return slice(None)
    if len(own) == 1 < len(labels) and (is_counter(own) or not any_among(own, labels)):
        return slice(None)
    positions = positions_of(labels, own)
    if (positions >= 0).all():
        return positions
    if is_counter(own) or is_counter(labels):
        return slice(None)
    absent = [plain(label) for label in labels[positions < 0]]
    raise ValueError(
        f"{name} is matched to the data by label, and lacks {len(absent)} of their "
        f"{('samples', 'features')[axis]}, first {absent[0]!r}; its own begin with "
        f"{plain(own[0])!r}. Correct the labels, or leave them out to match by position."
    )


def check_same_columns(given: pd.Index | None, fitted: pd.Index | None) -> None:
    if given is None or fitted is None or given.equals(fitted):
        return
    now, then = ([repr(plain(label)) for label in labels] for labels in (given, fitted))
    if now == then:
        return
    known, present = set(then), set(now)
    problems = {
        "Feature names unseen at fit time": [name for name in now if name not in known],
        "Feature names seen at fit time, yet now missing": [n for n in then if n not in present],
    }
    if known == present:
        moved = [f"{a} where {b} was" for a, b in zip(now, then, strict=False) if a != b]
        problems = {"Feature names must be in the same order as they were in fit": moved}
    lines = [
        f"{title}: {', '.join(names[:5])}{', ...' if len(names) > 5 else ''}."
        for title, names in problems.items()
        if names
    ]
    raise ValueError(
        "The feature names should match those that were passed during fit.\n"
        + "\n".join([*lines, "Select the fitted columns, in their order."])
    )
