"""Matrix Market files, and the folders in which 10x Genomics' Cell Ranger puts them."""

import re
from pathlib import Path

import numpy as np
import scipy.io

from ._delimited import open_lines, split_rows
from ._header import as_text
from ._matrix import Matrix, labelled
from ._options import ReadOptions
from ._resources import require_dense, require_sparse

_TENX_MATRIX = re.compile(r"(.*)matrix\.mtx(\.gz)?")


def tenx_matrices(folder: Path) -> list[Path]:
    """The files in `folder` that are named like a 10x matrix."""
    return sorted(path for path in folder.iterdir() if _TENX_MATRIX.fullmatch(path.name))


def _companion(path: Path, *stems: str) -> Path | None:
    """The list of labels beside a 10x matrix. GEO puts one prefix before all three names."""
    if match := _TENX_MATRIX.fullmatch(path.name):
        for name in (f"{match[1]}{stem}.tsv{end}" for stem in stems for end in ("", ".gz")):
            if path.with_name(name).is_file():
                return path.with_name(name)
    return None


def _label_rows(path: Path, expected: int, options: ReadOptions) -> list[list[str]]:
    with open_lines(path, options) as lines:
        rows = [list(map(as_text, row.cells)) for row in split_rows(lines, "\t")]
    if len(rows) != expected:
        raise ValueError(
            f"{path.name} has {len(rows)} lines, but the matrix needs {expected}. "
            "Check that the three files are whole and come from one run."
        )
    return rows


def read_market(path: Path, options: ReadOptions) -> Matrix:
    """Read a Matrix Market file as it is or, beside 10x's lists of labels, as cells x genes."""
    barcodes, genes = _companion(path, "barcodes"), _companion(path, "features", "genes")
    if bool(barcodes) != bool(genes):
        absent = "features.tsv" if barcodes else "barcodes.tsv"
        raise ValueError(f"This 10x matrix lacks its {absent}. Put that in the same folder.")
    try:
        n_rows, n_columns, n_stored, layout, _, _ = scipy.io.mminfo(path)
        if layout == "array":
            require_dense((n_rows, n_columns))
        else:
            require_sparse((n_rows, n_columns), n_stored)
        values = scipy.io.mmread(path)
    except (ValueError, OverflowError) as error:
        raise OSError(str(error).rstrip(".")) from error
    if not (barcodes and genes):
        note = "The rows are taken as samples; if they are genes, pass --transpose."
        return labelled(values, notes=() if options.transpose else (note,))
    cells = _label_rows(barcodes, n_columns, options)
    features = _label_rows(genes, n_rows, options)
    return labelled(
        values.T,
        [row[0] for row in cells],
        [row[:2][-1] for row in features],  # the symbol, which follows the identifier
        feature_annotations={"id": np.array([row[0] for row in features], dtype=object)},
    )
