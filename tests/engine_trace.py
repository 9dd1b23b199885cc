"""The engine's state before each iteration of a fit, in the terms of the reference."""

from functools import cached_property

import numpy as np
from reference.factors import Factor
from reference.noise import Mixture, Sums

from bayesmf._native import core


def section(record, prefix):
    return {k.removeprefix(prefix): v for k, v in record.items() if k.startswith(prefix)}


def factor_of(record):
    items, rank = record["mean"].shape
    covariance = np.zeros((items, rank, rank))
    i, j = np.tril_indices(rank) if record["form"] == "full" else np.diag_indices(rank)
    covariance[:, i, j] = covariance[:, j, i] = record["covariance"]
    return Factor(record["mean"], covariance)


class State:
    def __init__(self, record):
        self.record = record
        self.columns = factor_of(section(record, "columns."))
        self.rows_as_solved = factor_of(section(record["rows"], "factor."))
        self.rotation = record["row_map"] if record["row_map"].size else np.eye(int(record["rank"]))
        self.rows = self.rows_as_solved.times(self.rotation)
        count = record["noise.log_weights"].size
        self.components = [section(record, f"noise.components.{k}.") for k in range(count)]
        self.sums = [Sums(**section(component, "tally.")) for component in self.components]

    @cached_property
    def noise(self):
        """The reference's posterior, from the sums that the engine's was made of."""
        kinds, taus = ([c[field] for c in self.components] for field in ("kind", "asymmetry"))
        return Mixture(kinds, self.sums, taus)


class Trace:
    """Fits X as one block, and is both the fit's executor and the keeper of its checkpoints."""

    single_precision = implicit_zeros = False

    def __init__(self, estimator, X):
        self.X, self.shape, self.runs = X, X.shape, []
        fit = getattr(core, f"fit_{estimator._core_name}_blocks")
        self.model, _ = fit(self, {**estimator._settings(), "seed": 0}, None, self)

    def run(self, message, rows, surrogate):
        return core.run_block(self.X, 0, message, rows, surrogate, 1)

    def resume(self):
        return None

    def due(self):
        return True

    def save(self, search):
        self.runs.append(section(search, "run."))
