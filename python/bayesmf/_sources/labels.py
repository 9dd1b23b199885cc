"""The row and column labels of a DataFrame. pandas is imported only once there are some."""

from __future__ import annotations

import sys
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
