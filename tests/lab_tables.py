"""A small table of measurements, and a way to read it back from a file."""

import numpy as np
import pandas as pd

from bayesmf.io import read

X = np.random.default_rng(3).gamma(4, size=(24, 4)).round(3)
FRAME = pd.DataFrame(X, [f"mouse {i}" for i in range(24)], ["ala", "gly", "pro", "ser"])


def saved(tmp_path):
    """A fixture that writes a text, or calls a writer, and reads the file."""

    def saved(content, name="table.csv", **options):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_bytes(content.encode(options.get("encoding", "utf-8")))
        else:
            content(path)
        return read(path, **options)

    return saved


def said(matrix):
    return " ".join(matrix.notes)
