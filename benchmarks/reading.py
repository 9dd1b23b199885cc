"""Reading a large CSV file, beside pandas."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from bayesmf.io import read
from benchmarks.harness import Row, Run, at_most, benchmark
from benchmarks.timing import race, ratio_row


def write_table(path: Path, n_bytes: float, n_columns: int, as_r_does: bool) -> None:
    """Write labelled rows with four decimals. R's have quoted labels, and 5% NA."""
    rng = np.random.default_rng(0)
    label = '"s{}"' if as_r_does else "s{}"
    cells = ",%.4f" * n_columns + "\n"
    with path.open("w") as file:
        file.write("sample" + "".join(f",g{j}" for j in range(n_columns)) + "\n")
        n_rows = 0
        while file.tell() < n_bytes:
            block = rng.normal(size=(1 + 50_000 // n_columns, n_columns))
            if as_r_does:
                block[rng.random(block.shape) < 0.05] = np.nan
            for row in block.tolist():
                n_rows += 1
                file.write(label.format(n_rows) + (cells % tuple(row)).replace("nan", "NA"))


@benchmark
def read_csv(run: Run) -> Iterator[Row]:
    """Time of `bayesmf.io.read` over that of `pandas.read_csv(index_col=0)`, on 200 MB files.

    Median of five turns. bayesmf also finds the layout, checks the length of every row and
    returns one array.
    """
    for n_columns, as_r_does in ((1000, False), (1000, True), (20, False), (20_000, False)):
        with TemporaryDirectory() as folder:
            path = Path(folder) / "table.csv"
            write_table(path, run.size(200e6, 1e6), n_columns, as_r_does)
            ours, theirs = race(
                {"ours": partial(read, path), "pandas": partial(pd.read_csv, path, index_col=0)},
                run.size(5, 1),
            ).values()
        np.testing.assert_array_equal(ours.result.values, theirs.result.to_numpy())
        label = f"{n_columns:,} columns" + (", quoted labels and 5% NA" if as_r_does else "")
        yield ratio_row(label, ours, theirs, at_most(1.5))
