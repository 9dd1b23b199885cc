"""Numbers such as -999 that stand for a missing value."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from ._matrix import Matrix, stored_cells, with_notes
from ._wording import counted

# By convention these mean nothing else. The last are the fill values of GDAL and netCDF.
_CERTAIN = re.compile(r"-9{3,}(\.9+|\.25)?|-99\.9+|-3276[78]|-3\.4\d*e\+38|9\.96921e\+36")
# These may also be measured, or be the top of an instrument's range.
_POSSIBLE = re.compile(r"-9|-?(9{2,}(\.9+)?|9{2,}[78]|7{3,}|8{3,})|32767|65535|-?1e\+[23]\d")


def _is_code(value: float) -> bool:
    return bool(_CERTAIN.fullmatch(f"{value:.7g}") or _POSSIBLE.fullmatch(f"{value:.7g}"))


def _codes_in(column: np.ndarray) -> Iterator[tuple[float, int]]:
    """Each code at either end of the column's range, and its count: 0 if other values are near."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    ends = [*takewhile(_is_code, values), *takewhile(_is_code, values[::-1])]
    is_code = np.isin(values, ends)
    for code, count in zip(values[is_code], counts[is_code], strict=True):
        is_far = (values[~is_code] / code < 0.5).all()
        can_tell = (~is_code).sum() > 1 or _CERTAIN.fullmatch(f"{code:.7g}")
        yield code, int(count) if is_far and can_tell else 0


def without_codes(matrix: Matrix, as_data: tuple[str, ...]) -> Matrix:
    """Set certain codes to NaN in place, and refuse doubtful ones, unless `as_data` names them."""
    cells = stored_cells(matrix.values)
    sides = matrix.censored  # a limit such as >999 is no code
    measured = cells if sides is None else np.where(stored_cells(sides), np.nan, cells)
    measured = measured.reshape(-1, 1) if cells.ndim == 1 else measured  # a long table's
    ends = np.array([np.fmin.reduce(measured), np.fmax.reduce(measured)])
    has_code = np.isin(ends, list(filter(_is_code, np.unique(ends)))).any(axis=0)
    found, extremes = defaultdict(list), (np.fmin.reduce(ends[0]), np.fmax.reduce(ends[1]))
    for j in np.flatnonzero(has_code):
        for code, count in _codes_in(measured[:, j]):
            found[code].append(count)
    for code, counts in found.items():
        text, count = str(code).removesuffix(".0"), sum(counts)
        cells_found, is_outermost = counted(count, "cell"), all(counts) and code in extremes
        if text in as_data or str(code) in as_data:
            continue
        if all(counts) and _CERTAIN.fullmatch(f"{code:.7g}"):
            cells[cells == code] = np.nan
            note = f"{text} is read as missing in {cells_found}; --as-data={text} keeps it."
            matrix = with_notes(matrix, note)
        # Among many skewed columns, some end in a single 99 by chance.
        elif count >= 2 * len(counts) or (is_outermost and (count > 1 or abs(code) >= 999)):
            raise ValueError(
                f"{text} fills {cells_found}, far from the other values. If it means "
                f"missing, pass --na-values={text}; if it was measured, pass --as-data={text}."
            )
    return matrix
