"""GenePattern's GCT, versions 1.2 and 1.3, which has genes in rows."""

from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from ._delimited import open_lines, read_body, split_rows
from ._header import as_text
from ._layout import Layout, named_columns
from ._matrix import Matrix, transposed
from ._numbers import NumberStyle, find_decimal, missing_words
from ._options import ReadOptions
from ._resources import require_dense
from ._table import assemble, fit_to_width
from ._wording import quoted


def _sizes(version: str, size_line: str) -> tuple[int, int, int, int]:
    """The numbers of genes, of samples, and of the annotations that each of them has."""
    if version not in ("#1.2", "#1.3"):
        raise ValueError(
            f"A GCT file starts with '#1.2' or '#1.3', not {quoted(version)}. "
            "If it is a plain table, rename it to .tsv."
        )
    fields = size_line.split() + (["1", "0"] if version == "#1.2" else [])
    if len(fields) != 4 or not all(field.isdecimal() for field in fields):
        raise ValueError(
            f"Line 2 must give the numbers of rows and columns, but is {quoted(size_line.strip())}."
        )
    genes, samples, gene_fields, sample_fields = map(int, fields)
    return genes, samples, gene_fields, sample_fields


def _disagreement(what: str, expected: int, found: int) -> ValueError:
    return ValueError(
        f"Line 2 says that there are {expected} {what}, but {found} were found. If the file was "
        "cut off, copy it again; if it was edited, correct line 2."
    )


def read_gct(path: Path, options: ReadOptions) -> Matrix:
    """Read a GCT file as samples x genes."""
    with open_lines(path, options) as lines:
        version, size_line = (next(lines, (0, ""))[1] for _ in range(2))
        n_genes, n_samples, gene_fields, sample_fields = _sizes(version.strip(), size_line)
        require_dense((n_samples, n_genes), bytes_per_cell=16)
        rows = list(islice(split_rows(lines, "\t"), 1 + sample_fields))
        if not rows:
            raise _disagreement("rows", n_genes, 0)
        names = [as_text(cell) for cell in rows[0].cells]
        while not names[-1]:
            names.pop()
        first, width = 1 + gene_fields, len(names)
        if width - first != n_samples:
            raise _disagreement("samples", n_samples, max(width - first, 0))
        _, dropped = named_columns(options, names, width)
        numeric = [j for j in range(first, width) if j not in dropped]
        if not numeric:
            raise ValueError("No sample is left. Check line 2 and --drop.")
        head = list(islice(lines, 20))
        sample = [row for row in split_rows(head, "\t") if len(row.cells) >= width]
        columns = ([(row.line, row.cells[j]) for row in sample] for j in numeric)
        decimal, certain = options.decimal, True
        if decimal is None:
            decimal, certain = find_decimal(columns, "\t")
        style = NumberStyle(decimal, missing_words(options.na_values), certain)
        others = sorted({*range(1, first), *dropped} - {0})
        layout = Layout(rows[-1].line + 1, width, names, 0, numeric, others, style)
        body = read_body(path, chain(head, lines), "\t", layout, options)
    matrix = assemble(body, layout, find_totals=False)
    if matrix.shape[0] != n_genes:
        raise _disagreement("rows", n_genes, matrix.shape[0])
    annotations = {
        as_text(row.cells[0]): np.array(fit_to_width(row, width), dtype=object)[numeric]
        for row in rows[1:]
    }
    return replace(transposed(matrix), sample_annotations=annotations)
