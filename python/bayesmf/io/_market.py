"""Matrix Market files, and the folders in which 10x Genomics' Cell Ranger puts them."""

import gzip
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from ._delimited import open_text, split_rows
from ._header import as_text, is_blank
from ._matrix import Matrix, labelled, with_notes
from ._options import ReadOptions
from ._resources import require_dense, require_sparse
from ._wording import quoted

_TENX_MATRIX = re.compile(r"(?!\.)(.*)matrix\.mtx(\.gz)?")  # not macOS's ._matrix.mtx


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
    with open_text(path, options) as file:
        found = split_rows(file.readlines(), 1, "\t")
        rows = [list(map(as_text, row.cells)) for row in found if not is_blank(row.cells)]
    if len(rows) != expected:
        raise ValueError(
            f"{path.name} has {len(rows)} lines, but the matrix needs {expected}. "
            "Check that the three files come from one run."
        )
    return rows


def _read_values(path: Path) -> Any:
    """Check the numbers first, as SciPy would silently read 4,97 or an "integer" 4.97 as 4."""
    text = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    text = re.sub(rb"(?i)^(%%MatrixMarket .*? )integer", rb"\1real", text[:80]) + text[80:]
    try:
        n_rows, n_columns, n_stored, layout, _, _ = scipy.io.mminfo(io.BytesIO(text))
        if layout == "array":
            require_dense((n_rows, n_columns))
        else:
            require_sparse((n_rows, n_columns), n_stored)
        numbers = text[text.find(b"\n", text.rfind(b"\n%") + 1) :]
        stray = numbers.translate(None, b"0123456789+-.eE \t\r\nnNaAiIfFtTyY")[:1]
        if stray or re.search(rb"\.\d*\.", numbers):
            raise ValueError(f"A number holds a stray {quoted(stray.decode('latin-1') or '.')}")
        return scipy.io.mmread(io.BytesIO(text), spmatrix=False)
    except (ValueError, OverflowError) as error:
        if "Truncated" in str(error) or not text.endswith(b"\n"):
            raise EOFError(str(error).rstrip(".")) from error
        raise ValueError(f"{str(error).rstrip('.')}. Correct that, or export it again.") from error


def read_market(path: Path, options: ReadOptions) -> Matrix:
    """Read a Matrix Market file as it is or, beside 10x's lists of labels, as cells x genes."""
    barcodes, genes = _companion(path, "barcodes"), _companion(path, "features", "genes")
    if bool(barcodes) != bool(genes):
        absent = "features.tsv" if barcodes else "barcodes.tsv"
        raise ValueError(f"This 10x matrix lacks its {absent}. Put that in the same folder.")
    values = _read_values(path)
    if not (barcodes and genes):
        note = "The rows are taken as samples; if they are genes, pass --transpose."
        matrix = labelled(values, notes=() if options.transpose else (note,))
    else:
        cells = _label_rows(barcodes, values.shape[1], options)
        features = _label_rows(genes, values.shape[0], options)
        facts = {"id": np.array([row[0] for row in features], dtype=object)}
        if all(len(row) > 2 for row in features):
            facts["feature_type"] = np.array([row[2] for row in features], dtype=object)
        symbols = [row[:2][-1] for row in features]  # which follow the identifiers
        matrix = labelled(values.T, [row[0] for row in cells], symbols, feature_annotations=facts)
    if matrix.values.size < values.size:
        return with_notes(matrix, "Some cells are listed more than once, and are added up.")
    return matrix
