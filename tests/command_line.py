"""Shared by the tests of the command line, the report and the plots."""

import json
from unittest import mock

import numpy as np
import pandas as pd

from bayesmf._cli import main

SPIKE = ("s7", "g3")
MISSING = ("s2", "g5")


def planted():
    """A positive 40 x 12 table of rank 2 with a spike and a missing value, and its clean form."""
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(
        rng.exponential(size=(40, 2)) @ (0.2 + rng.exponential(size=(2, 12))),
        index=[f"s{i}" for i in range(40)],
        columns=[f"g{j}" for j in range(12)],
    )
    data = (truth + rng.normal(0, 0.02, truth.shape)).clip(lower=0).round(4)
    data.loc[SPIKE] += 9
    data.loc[MISSING] = np.nan
    return data, truth


def run_rendered(*arguments):
    return main([str(argument) for argument in arguments])


def run(*arguments):
    """Plots are drawn but not laid out or rendered, which would take most of the time."""
    with (
        mock.patch("matplotlib.figure.Figure.savefig"),
        mock.patch("matplotlib.layout_engine.TightLayoutEngine.execute"),
    ):
        return run_rendered(*arguments)


def table(path):
    return pd.read_csv(path, index_col=0)


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
