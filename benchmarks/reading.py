"""Reading large CSV files, beside pandas, and starting the command."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.datasets import load_wine

from bayesmf.io import read
from benchmarks.footprint import footprint
from benchmarks.harness import Row, Run, at_most, benchmark
from benchmarks.timing import Timing, race, ratio_row, take_turns, timed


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


def time_both(
    run: Run, ours: Callable[[Path], object], theirs: Callable[[Path], object], path: Path
) -> list[Timing]:
    measures = {
        name: partial(in_a_fresh_process, reader, path)
        for name, reader in (("ours", ours), ("pandas", theirs))
    }
    return list(take_turns(measures, run.size(5, 1)).values())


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
            ours, theirs = time_both(run, read, by_pandas, path)
        label = f"{n_columns:,} columns" + (", quoted labels and 5% NA" if as_r_does else "")
        yield ratio_row(label, ours, theirs, at_most(1.5))


@benchmark
def read_long(run: Run) -> Iterator[Row]:
    """Time of `bayesmf.io.read(long=...)` over that of `pandas.read_csv`, on 10 million lines.

    The lines are ratings of 20,000 items by 100,000 users, in random order. Median of five turns,
    each in a fresh process. bayesmf also numbers the labels, builds the sparse matrix and looks for
    repeated cells.
    """
    rng = np.random.default_rng(0)
    cells = rng.choice(100_000 * 20_000, int(run.size(10_000_000, 20_000)), replace=False)
    users, items = np.divmod(cells, 20_000)
    table = pd.DataFrame(
        {"user": users, "item": items, "stars": rng.integers(1, 11, len(cells)) / 2}
    )
    as_text = table.assign(
        user="u" + table["user"].astype(str), item="i" + table["item"].astype(str)
    )
    reader = partial(read, long=tuple(table.columns))
    for label, frame in ("integer labels", table), ("text labels", as_text):
        with TemporaryDirectory() as folder:
            path = Path(folder) / "long.csv"
            frame.to_csv(path, index=False)
            np.testing.assert_equal(reader(path).values.sum(), table["stars"].sum())
            ours, theirs = time_both(run, reader, pd.read_csv, path)
        yield ratio_row(label, ours, theirs, at_most(2))


@benchmark
def command_start(run: Run) -> Iterator[Row]:
    """`bayesmf fit` on the wine table, report included, over importing the libraries it needs."""
    with TemporaryDirectory() as folder:
        data = Path(folder, "wine.csv")
        load_wine(as_frame=True).data.to_csv(data)
        commands = {
            "fit": ["-m", "bayesmf", "fit", data, "-o", Path(folder, "out"), "--force", "-q"],
            "import": ["-c", "import sklearn.decomposition, matplotlib.figure"],
        }
        calls = {
            name: partial(subprocess.run, [sys.executable, *arguments], check=True)
            for name, arguments in commands.items()
        }
        timings = race(calls, run.size(5, quick=1))
    yield ratio_row("The fit over the imports", *timings.values(), at_most(1.35))
