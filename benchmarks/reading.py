"""Reading a large CSV file, beside pandas."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from bayesmf.io import read
from benchmarks.footprint import footprint
from benchmarks.harness import Row, Run, at_most, benchmark
from benchmarks.timing import Timing, ratio_row, take_turns, timed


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


def time_reading(reader: Callable[[Path], object], path: Path) -> Timing:
    return Timing(timed(partial(reader, path)).seconds)


def in_a_fresh_process(reader: Callable[[Path], object], path: Path) -> Timing:
    return footprint(time_reading, reader, path).result


@benchmark
def read_csv(run: Run) -> Iterator[Row]:
    """Time of `bayesmf.io.read` over that of `pandas.read_csv(index_col=0)`, on 200 MB files.

    Median of five turns, each in a fresh process, imports left out. bayesmf also finds the layout,
    checks the length of every row and returns one array.
    """
    by_pandas = partial(pd.read_csv, index_col=0)
    for n_columns, as_r_does in ((1000, False), (1000, True), (20, False), (20_000, False)):
        with TemporaryDirectory() as folder:
            path = Path(folder) / "table.csv"
            write_table(path, run.size(200e6, 1e6), n_columns, as_r_does)
            np.testing.assert_array_equal(read(path).values, by_pandas(path).to_numpy())
            measures = {
                name: partial(in_a_fresh_process, reader, path)
                for name, reader in (("ours", read), ("pandas", by_pandas))
            }
            ours, theirs = take_turns(measures, run.size(5, 1)).values()
        label = f"{n_columns:,} columns" + (", quoted labels and 5% NA" if as_r_does else "")
        yield ratio_row(label, ours, theirs, at_most(1.5))
