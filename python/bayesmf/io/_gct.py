"""GenePattern's GCT, versions 1.2 and 1.3, which has genes in rows."""

from itertools import islice
from pathlib import Path

from ._delimited import open_text, read_body, split_rows
from ._header import as_text, is_blank
from ._layout import Layout, matching_columns, named_columns
from ._matrix import Matrix, transposed
from ._numbers import NumberStyle, missing_words
from ._options import ReadOptions
from ._resources import require_dense
from ._table import assemble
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
    cure = "Correct line 2"
    if what == "rows" and found < expected:
        cure = "If the file was cut off, copy it again; if it was edited, correct line 2"
    return ValueError(
        f"Line 2 says that there are {expected} {what}, but {found} were found. {cure}."
    )


def read_gct(path: Path, options: ReadOptions) -> Matrix:
    """Read a GCT file as samples x genes."""
    with open_text(path, options) as file:
        version, size_line = file.readline().strip(), file.readline()
        n_genes, n_samples, gene_fields, sample_fields = _sizes(version, size_line)
        require_dense((n_samples, n_genes), bytes_per_cell=16)
        head = list(islice(file, sample_fields + 21))
        rows = [row for row in split_rows(head, 3, "\t", file) if not is_blank(row.cells)]
        facts, data = rows[1 : 1 + sample_fields], rows[1 + sample_fields :]
        if not data:
            raise _disagreement("rows", n_genes, 0)
        names = [as_text(cell) for cell in rows[0].cells]
        while not names[-1]:
            names.pop()
        first, width = 1 + gene_fields, len(names)
        if width - first != n_samples:
            raise _disagreement("samples", n_samples, max(width - first, 0))
        _, dropped = named_columns(options, names, width)
        numeric = sorted(matching_columns(options.columns, names) - dropped - set(range(first)))
        if not numeric:
            raise ValueError("No sample is left. Check line 2, --columns and --drop.")
        style = NumberStyle(".", missing_words(options.na_values), False)
        others = sorted({*range(1, first), *dropped} - {0})
        layout = Layout(data[0].line, width, names, 0, numeric, others, style, column_facts=facts)
        layout.censored = options.censored
        layout.find_decimal(data, options, "\t", may_group=False)
        body = read_body("".join(head[layout.first_line - 3 :]), file, "\t", layout, options)
    matrix = assemble(body, sep="\t")
    if matrix.shape[0] != n_genes:
        raise _disagreement("rows", n_genes, matrix.shape[0])
    return transposed(matrix)
