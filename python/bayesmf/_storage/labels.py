"""Row and column labels in the JSON of a model file."""

from __future__ import annotations

from contextlib import suppress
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
    """Undo `encode`. Times that pandas cannot make again exactly stay as their text."""
    if encoded is None:
        return None
    import pandas as pd

    values, names = _hashable(encoded["values"]), _hashable(encoded["names"])
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(values, names=names)
    if dtype := encoded["dtype"]:
        # What is raised depends on the type, on pandas' release, and on whether Arrow is there.
        with suppress(Exception):
            parse = pd.Timedelta if pd.api.types.pandas_dtype(dtype).kind == "m" else pd.Timestamp
            times = [None if text in ("NaT", "<NA>") else parse(text) for text in values]
            labels = pd.Index(times, dtype=dtype, name=names[0])
            if tuple(map(plain, labels)) == values:
                return labels
    return pd.Index(list(values), name=names[0], tupleize_cols=False)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
