"""Row and column labels in the JSON of a model file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bayesmf._sources.labels import plain

if TYPE_CHECKING:
    import pandas as pd


def encode(labels: pd.Index | None) -> dict[str, Any] | None:
    """Return the labels as JSON can hold them. Kinds that it lacks become their text."""
    if labels is None:
        return None
    return {
        "values": [plain(label) for label in labels],
        "names": [plain(name) for name in labels.names],
        "dtype": str(labels.dtype) if labels.dtype.kind in "Mm" else None,
    }


def decode(encoded: dict[str, Any] | None) -> pd.Index | None:
    if encoded is None:
        return None
    import pandas as pd

    values = [tuple(value) if isinstance(value, list) else value for value in encoded["values"]]
    if len(encoded["names"]) > 1:
        return pd.MultiIndex.from_tuples(values, names=encoded["names"])
    return pd.Index(values, dtype=encoded["dtype"], name=encoded["names"][0], tupleize_cols=False)
