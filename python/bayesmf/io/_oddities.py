"""Rows and columns of numbers that are no measurements: totals, tallies, limits and remarks."""

import re
from collections.abc import Container, Iterator
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from ._header import label_form
from ._matrix import Matrix, is_labelled, keep_features, transposed, with_notes
from ._wording import counted, listed, quoted

# Tallies of HTSeq, STAR and HUMAnN, and MaxQuant's decoys and contaminants.
_TALLY = re.compile(r"__\w+|N_(unmapped|multimapping|noFeature|ambiguous)|UNMAPPED|(REV|CON)__.*")
_LIMIT = re.compile(
    r"(\w+ )?([LU]?L[Oo][DQ]|lo[dq]|MDL|(?i:(detect|report|quant)\w+.limit|limit of \w+))s?"
)
_TOTAL = re.compile(r"(?i)(grand |row |column |sub-?)?(totals?|sum)")
_SUMMARY = re.compile(r"(?i)mean|average|avg|median|variance|(st|std|standard)\.? ?(dev|err)\w*")
# These may be names, so they count only beside one of the above.
_SHORT_SUMMARY = re.compile(r"(?i)(min|max)(imum)?|r?s\.?d|sem?|std|%? ?cv ?%?|count|n|\d\d%")
_GROUP_SUMMARY = re.compile(r"(?i)(.+ )?((sub)?total|mean|average)( .+)?")
_UNIT = re.compile(r"[.: ]*([(\[].*)?$")
_ROWS_SEARCHED = 10_000  # at either end, so that a very long table is not slowed down
_LONGEST_FOOT = 20  # lines of footnotes
_LAST_TOTALS = 3  # a total may have a mean and a deviation below it


def _is_numbered(i: int, labels: dict[int, str]) -> bool:
    """Whether a label differs from another only in its digits, as S1 does from S2."""
    stem = re.sub(r"\d+", "0", labels[i])
    return "0" in stem and any(re.sub(r"\d+", "0", labels[k]) == stem for k in labels if k != i)


def _doubt(label: str, what: str) -> ValueError:
    return ValueError(
        f"The sample {quoted(label)} may be {what}. If it is, delete it; "
        f"if it is data, pass --as-data {quoted(label)}."
    )


def _is_near_total(row: np.ndarray, others: np.ndarray) -> bool:
    """Whether a row has the size of a total, even one from before rows were added or removed.

    In most columns it is then within a factor of 3 of the sum, and twice any other row.
    """
    total, largest = np.nansum(others, axis=0), np.fmax.reduce(np.abs(others), initial=0)
    size = row * np.sign(total)
    is_near = (size > 2 * largest) & (3 * size > np.abs(total)) & (size < 3 * np.abs(total))
    return len(others) > 4 and is_near.sum() >= max(2, 0.75 * np.sum(np.abs(row) > 0))


def _ends_in_total(values: np.ndarray, label: str, are_samples: bool) -> bool:
    """Whether the last row is the sum of the others or, if its label says so, their mean."""
    is_named = bool(_TOTAL.fullmatch(label) or _SUMMARY.fullmatch(label))
    sample = values if is_named else values[:, :5]  # so that an ordinary table costs little
    last, others = sample[-1], sample[:-1]
    # One feature may well be the sum of the others, but one sample is not.
    is_telling = (are_samples or not label) and len(others) > 4 and np.sum(np.abs(last) > 0) > 1
    if len(others) < 2 or not (is_named or is_telling):
        return False
    # A total of unrounded numbers differs a little from that of the numbers as saved.
    slack = np.nansum(np.abs(others), axis=0) * (0.02 if is_named else 1e-6)
    factors = [1, np.isfinite(others).sum(axis=0)] if is_named or not label else [1]
    total = np.nansum(others, axis=0)
    return any(not (np.abs(last * factor - total) > slack).any() for factor in factors)


def _two_cell_foot(matrix: Matrix) -> Iterator[int]:
    """The last rows, for as long as they hold no number, and at most one text beside their label.

    No row of numbers may have that text.
    """
    values, texts = matrix.values, matrix.sample_annotations.values()
    for i in reversed(range(len(values))[-_LONGEST_FOOT:]):
        own = [cells for cells in texts if cells[i] != ""]
        if len(own) > 1 or not np.isnan(values[own[0] == own[0][i] if own else i]).all():
            return
        yield i


def _remarks(matrix: Matrix, labels: dict[int, str]) -> set[int]:
    """The footnotes and section headings: rows without data, whose labels are unlike the others."""
    values, texts = matrix.values, matrix.sample_annotations.values()
    is_bare = np.isnan(values[:, 0]) & np.isnan(values[:, -1])  # has nothing but a label
    is_bare[is_bare] = np.isnan(values[is_bare]).all(axis=1)
    for cells in texts:
        is_bare &= cells == ""
    foot = [i for i in _two_cell_foot(matrix) if i in labels]
    is_bare[foot] = True
    forms = {label_form(labels[i]) for i in labels if not is_bare[i]} if is_bare.any() else ()
    remarks = {i for i in labels if is_bare[i] and label_form(labels[i]) not in forms}
    for i in set(foot) - remarks:
        is_alone = any(cells[i] != "" and 2 * len(set(cells)) < len(cells) for cells in texts)
        if is_alone and not _is_numbered(i, labels):
            raise _doubt(labels[i], "a footnote, as it has no numbers and is in no other's group")
    return remarks


def _named_rows(matrix: Matrix, labels: dict[int, str], are_samples: bool) -> dict[int, str]:
    """What each row is whose label shows that it is no data."""
    values, kinds, remarks = matrix.values, {}, _remarks(matrix, labels)
    for i, label in labels.items():
        name = _UNIT.sub("", label)
        # A total is not below the mean of what it adds up.
        is_total = _TOTAL.fullmatch(name) and np.nansum(values[i]) * len(values) > np.nansum(values)
        if _TALLY.fullmatch(label):
            kinds[i] = "tallies or decoys"
        elif _LIMIT.fullmatch(name) or (i == 0 and name in ("DL", "RL")):
            kinds[i] = "limits, which --detection-limits can take"
        elif is_total or _SUMMARY.fullmatch(name):
            kinds[i] = "summaries"
        elif i in remarks:
            kinds[i] = "remarks"
        elif are_samples and " " in name and _GROUP_SUMMARY.fullmatch(name):
            raise _doubt(label, "a summary of others")
    if "summaries" in kinds.values():
        names = {i: _UNIT.sub("", label) for i, label in labels.items()}
        kinds |= {i: "summaries" for i in names if _SHORT_SUMMARY.fullmatch(names[i])}
    return kinds


def _inexact_totals(
    values: np.ndarray, labels: dict[int, str], known: Container[int]
) -> Iterator[str]:
    """Notes on last rows of a total's size. The largest sample of a sorted table has it too."""
    values = values[:, :: 1 + values.shape[1] // 50]  # so that a wide table costs little
    rows = [i for i in labels if i not in known]
    for k in range(len(rows))[-_LAST_TOTALS:]:
        if _is_near_total(values[rows[k]], values[rows[:k]]) and not _is_numbered(rows[k], labels):
            yield (
                f"The sample {quoted(labels[rows[k]])} is near the sum of the others. "
                "It is read as data; if it is a total, delete it."
            )


def _without_rows(matrix: Matrix, as_data: tuple[str, ...], part: str, are_samples: bool) -> Matrix:
    """Leave out the rows that are no data. To do so for columns, pass the transpose."""
    if not is_labelled(matrix.samples):
        return matrix
    n = matrix.shape[0]
    places = np.r_[: min(n, _ROWS_SEARCHED), max(_ROWS_SEARCHED, n - _ROWS_SEARCHED) : n]
    labels = dict(zip(places.tolist(), map(str, matrix.samples[places].tolist()), strict=True))
    for cells in matrix.sample_annotations.values():  # the word LOD may be in another column
        labels = {i: label or str(cells[i]) for i, label in labels.items()}
    for pattern in as_data:
        labels = {i: s for i, s in labels.items() if s != pattern and not fnmatchcase(s, pattern)}
    # A column of features may have any heading: Total, Mean and LOD can all be measured.
    kinds = _named_rows(matrix, labels, are_samples) if are_samples or part == "row" else {}
    if n - 1 in labels and _ends_in_total(matrix.values, labels[n - 1].rstrip(":"), are_samples):
        kinds.setdefault(n - 1, "summaries")
    if are_samples:
        matrix = with_notes(matrix, *_inexact_totals(matrix.values, labels, kinds))
    if not 0 < len(kinds) < n:  # a file of nothing but limits is meant to be one
        return matrix
    for kind in dict.fromkeys(kinds.values()):
        names = listed([labels[i] for i in sorted(kinds) if kinds[i] == kind], 8)
        matrix = with_notes(matrix, f"Left out as {kind}: {names}. To read one, pass --as-data.")
    return transposed(keep_features(transposed(matrix), set(range(n)) - set(kinds)))


def _hints(matrix: Matrix) -> Iterator[str]:
    """Notes on what is read as data, but may be meant otherwise."""
    edges = sorted({*range(min(matrix.shape[1], 10)), matrix.shape[1] - 1})
    cells = matrix.values[:200, edges]
    steps = np.diff(cells, axis=0)
    ordered = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    # Excel counts the days since 1900, which gives these numbers from 1982 to 2050.
    dates = ((cells > 30_000) & (cells < 55_000)).all(axis=0)
    for k, name in enumerate(map(quoted, matrix.features[edges])):
        leads = k == 0 and not is_labelled(matrix.samples)
        is_axis = ordered[k] and (leads or 2 * ordered.sum() < len(edges))
        if len(cells) >= (5 if leads else 8) and (is_axis or (dates[k] and dates.sum() == 1)):
            cure = "name the rows by it, pass --labels" if leads else "leave it out, pass --drop"
            yield f"Column {name} is read as data, but may be an axis or dates. To {cure} {name}."
    for part, values in ("row", matrix.values), ("column", matrix.values.T):
        if count := np.isnan(values[np.isnan(values[:, 0])]).all(axis=1).sum():
            yield f"Kept with every cell missing: {counted(count, part)}."
    if is_labelled(matrix.samples) and (count := np.sum(matrix.samples.to_numpy() == "")):
        yield f"Read as data, though without a label: {counted(count, 'row')}."
    # In a long table, two columns each repeat, but never as a pair.
    labels = [matrix.samples] if is_labelled(matrix.samples) else []
    keys: list[Any] = [*labels, *matrix.sample_annotations.values(), *matrix.values.T[:-1][:2]]
    if len(keys) > 1 and matrix.shape[1] <= 5 and matrix.shape[0] >= 6:
        pairs = pd.MultiIndex.from_arrays([key[:5000] for key in keys[:2]])
        if pairs.is_unique and max(pairs.levshape) <= 0.75 * len(pairs):
            yield "Each line may list one cell of a matrix. If so, pass --long ROW COLUMN VALUE."


@np.errstate(invalid="ignore")  # a table of standard deviations may hold infinities
def only_measurements(matrix: Matrix, as_data: tuple[str, ...], samples_in_rows: bool) -> Matrix:
    """A dense table, lying as in its file, without what is no data. `as_data` names exceptions."""
    matrix = _without_rows(matrix, as_data, "row", samples_in_rows)
    matrix = transposed(_without_rows(transposed(matrix), as_data, "column", not samples_in_rows))
    return with_notes(matrix, *_hints(matrix))
