"""The columns beside the matrix that the report shows. It is made to be sent to others."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from ..io._matrix import Matrix
from ..io._options import ReadOptions
from ..io._wording import listed, quoted

_MOST_GROUPS = 10  # more colours than this are hard to tell apart


def _not_dropped(annotations: dict[str, np.ndarray], options: ReadOptions) -> dict[str, np.ndarray]:
    """The annotations that ``--drop`` does not name. A column's number could mean any of them."""
    words = {*options.drop, *(part.strip() for word in options.drop for part in word.split(","))}
    if any(word.isdecimal() for word in words):
        return {}
    return {name: values for name, values in annotations.items() if name not in words}


def sample_colors(matrix: Matrix, name: str | None, options: ReadOptions) -> pd.Series | None:
    """The annotation that colours the samples: the one named, or else the first with groups."""
    annotations = matrix.sample_annotations
    if name is None:
        kept = {} if options.columns else _not_dropped(annotations, options)
        columns = (pd.Series(values, name=key) for key, values in kept.items())
        return next((c for c in columns if 1 < c.nunique() <= min(_MOST_GROUPS, len(c) / 2)), None)
    if name not in annotations:
        known = f"The samples' annotations are {listed(annotations, 10)}. " if annotations else ""
        raise ValueError(
            f"--color-by: there is no annotation {quoted(name)}. {known}"
            "To colour by a column of numbers, pass it to --drop too."
        )
    column = pd.Series(annotations[name], name=name)
    with suppress(ValueError, TypeError):
        if column.nunique() > _MOST_GROUPS:
            return pd.to_numeric(column)
    return column


def feature_descriptions(matrix: Matrix, options: ReadOptions) -> np.ndarray | None:
    """What the file says the features are, as a GCT does beside its probes' identifiers."""
    annotations = _not_dropped(matrix.feature_annotations, options).items()
    named = (texts for name, texts in annotations if re.search("descr|symbol|name", name.lower()))
    return next((texts for texts in named if len(set(texts)) > 1), None)
