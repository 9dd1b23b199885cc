"""Notes on what is read as data, but looks unlike the rest. Nothing here changes the matrix."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ._header import IDENTIFIER
from ._matrix import Matrix, is_labelled
from ._wording import counted, listed, quoted

_SUMMARY = re.compile(
    r"(\w+ )?((sub)?totals?|sum(me)?|mean|average|avg|median|min(imum)?|max(imum)?|variance|"
    r"r?s\.?d\.?|sem|std|(st|std|standard)\.? ?(dev|err)\w*\.?|%? ?cv ?%?)(:| ?\(.*\))?"
    r"|__\w+|N_(unmapped|multimapping|noFeature|ambiguous)"  # HTSeq's and STAR's tallies
    r"|(REV|CON)__.*|# .*|",  # MaxQuant's decoys and contaminants; a comment; no label
    re.IGNORECASE,
)
_DATE_HEADING = re.compile(r"date|datum|time|day", re.IGNORECASE)
_PLACE_HEADING = re.compile(r"(eff(ective)?_?|gene_?)?length|start|end|entrez.*", re.IGNORECASE)
_NINES = re.compile(r"-9|-?9{2,}(\.9+|\.25)?")


def _codes(values: np.ndarray) -> Iterator[str]:
    """A code for missing is repeated, and lies far beyond the rest of its columns."""
    lows, highs = np.fmin.reduce(values), np.fmax.reduce(values)
    extremes = np.fmin.reduce(lows), np.fmax.reduce(highs)
    for code in np.unique([lows, highs]):
        is_nines = bool(_NINES.fullmatch(f"{code:g}"))
        if is_nines or (code in extremes and abs(code) > 100):
            shares = values[:, (lows == code) | (highs == code)] / code
            count, rest = int(np.sum(shares == 1)), shares[shares != 1]
            nearest = np.fmax.reduce(np.where(rest > 1, 0, rest), initial=0)
            fewest = 2 if code in extremes else shares.shape[1] + 1  # more than chance gives
            is_repeated = count >= fewest and np.count_nonzero(np.nan_to_num(rest)) > 1
            if is_repeated and nearest < (0.5 if is_nines else 0.05):
                yield (
                    f"{code:g} fills {counted(count, 'cell')}, far from the other values. If it "
                    f"means missing, pass --na-values={str(code).removesuffix('.0')}."
                )


def _odd_columns(matrix: Matrix) -> Iterator[str]:
    """Axes, dates and identifiers, which stand at the edges of a table."""
    n_columns, is_named = matrix.shape[1], is_labelled(matrix.samples)
    edges = sorted({*range(min(n_columns, 10)), n_columns - 1})
    cells = matrix.values[:200, edges]
    steps = np.diff(cells, axis=0)
    ordered = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    # Excel counts the days since 1900, which gives these numbers from 1982 to 2050.
    dates = ((cells > 30_000) & (cells < 55_000)).all(axis=0)
    for k, name in enumerate(map(str, matrix.features[edges])):
        leads = k == 0 and not is_named
        fewest = 5 if leads and (cells[:, k] % 1 == 0).all() else 8
        if dates[k] and (_DATE_HEADING.search(name) or (dates.sum() == 1 and len(cells) >= 8)):
            kind = "serial dates"
        elif ordered[k] and len(cells) >= fewest and (leads or 2 * ordered.sum() < len(edges)):
            kind = "an ordered axis"
        elif IDENTIFIER.fullmatch(name) or _PLACE_HEADING.fullmatch(name.replace(" ", "_")):
            kind = "a description of the rows"
        else:
            continue
        cure = "leave it out, pass --drop" if is_named else "name the rows by it, pass --labels"
        yield f"Column {quoted(name)} is read as data, but may be {kind}. To {cure} {quoted(name)}."


def _summaries(values: np.ndarray, labels: pd.Index, part: str) -> Iterator[str]:
    """Rows that are empty, or are named as summaries are, or end the table with its sum or mean."""
    suspects = np.flatnonzero(np.isnan(values[:, 0]))
    suspects = suspects[np.isnan(values[suspects, -1])]
    if len(empty := suspects[np.isnan(values[suspects]).all(axis=1)]):
        yield f"Kept with every cell missing: {counted(len(empty), part)}, {listed(labels[empty])}."
    ends = labels[:100].append(labels[max(100, len(labels) - 100) :])
    odd = [label for label in ends if _SUMMARY.fullmatch(str(label))]
    if len(values) > 5 and np.count_nonzero(np.nan_to_num(last := values[-1, :10])) > 1:
        total = np.nansum(values[:-1, :10], axis=0)
        agrees = (np.allclose(last * n, total, rtol=1e-4, atol=0) for n in (1, len(values) - 1))
        if any(agrees) and not np.allclose(last, values[0, :10], atol=0):
            odd.append(labels[-1])
    if 0 < len(odd) < len(labels):
        names = listed(dict.fromkeys(odd), 8)
        yield f"Read as data, but these {part}s may be summaries or remarks: {names}."


def _long_form(matrix: Matrix) -> Iterator[str]:
    """A narrow table in which two columns each repeat, but never together, lists cells."""
    keys = {"ROW": matrix.samples[:5000]} if is_labelled(matrix.samples) else {}
    keys |= {name: pd.Index(cells[:5000]) for name, cells in matrix.sample_annotations.items()}
    keys |= dict(zip(matrix.features[:-1], map(pd.Index, matrix.values[:5000].T), strict=False))
    pair = list(keys.values())[:2]
    repeat = len(pair) == 2 and all(key.nunique() <= 0.75 * len(key) for key in pair)
    if repeat and len(pair[0]) >= 6 and pd.MultiIndex.from_arrays(pair).is_unique:
        yield "Each line may list one cell of a matrix. If so, pass --long ROW COLUMN VALUE."


def find_oddities(matrix: Matrix, is_table: bool) -> Iterator[str]:
    """Sentences about a matrix that has the rows and columns of its file."""
    if not isinstance(matrix.values, np.ndarray) or matrix._image:
        return
    if is_table:
        yield from _odd_columns(matrix)
        yield from _summaries(matrix.values, matrix.samples, "row")
        yield from _summaries(matrix.values.T, matrix.features, "column")
        if matrix.shape[1] <= 5:
            yield from _long_form(matrix)
    yield from _codes(matrix.values)
