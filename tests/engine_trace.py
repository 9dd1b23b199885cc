"""The engine's state before each iteration of a fit, in the terms of the reference."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from reference.factors import Factor
from reference.noise import Mixture, Sums

from bayesmf._native import core

# The order of the moves in cpp/src/methods/gaussian/method.hpp.
MOVES = ["drop", "merge", "rescreen", "extrapolate", "constant", "restart", "grow"]
MOST_SWEEPS = 20


def section(record, prefix):
    return {k.removeprefix(prefix): v for k, v in record.items() if k.startswith(prefix)}


def move_of(run):
    """The move that the run's next step judges, if any."""
    return MOVES[int(run["move"])] if "move" in run else None


def factor_of(record):
    items, rank = record["mean"].shape
    covariance = np.zeros((items, rank, rank))
    i, j = np.tril_indices(rank) if record["form"] == "full" else np.diag_indices(rank)
    covariance[:, i, j] = covariance[:, j, i] = record["covariance"]
    return Factor(record["mean"], covariance)


class State:
    def __init__(self, record):
        self.record = record = record | section(record, "likelihood.")
        self.columns = factor_of(section(record, "columns."))
        self.rows_as_solved = factor_of(section(record["rows"], "factor."))
        self.rotation = record["row_map"] if record["row_map"].size else np.eye(int(record["rank"]))
        self.rows = self.rows_as_solved.times(self.rotation)
        count = record["noise.log_weights"].size
        self.components = [section(record, f"noise.components.{k}.") for k in range(count)]
        self.sums = [Sums(**section(component, "sums.")) for component in self.components]

    @cached_property
    def noise(self):
        """The reference's posterior, from the sums that the engine's was made of."""
        kinds, taus = ([c[field] for c in self.components] for field in ("kind", "asymmetry"))
        return Mixture(kinds, self.sums, taus)


class Trace:
    """Fits X as one block, and is both the fit's executor and the keeper of its checkpoints.

    The screen is off, as the reference has none. test_screen.py ties a screened fit to a plain one.
    """

    single_precision = implicit_zeros = False

    def __init__(self, estimator, X):
        self.X, self.shape, self.runs = X, X.shape, []
        fit = getattr(core, f"fit_{estimator._core_name}_blocks")
        settings = estimator._settings(estimator._matrix(X))
        self.model, _ = fit(self, {**settings, "seed": 0, "screen": "off"}, None, self)

    def run(self, message, rows, surrogate):
        return core.run_block(self.X, 0, message, rows, surrogate, 1)

    def resume(self):
        return None

    def due(self):
        return True

    def save(self, search):
        self.runs.append(section(search, "run."))
        # The unit of each column before its weight, from its sum of squares in that unit.
        self.units = np.sqrt(np.nansum(self.X**2, axis=0) / search["data.energy"][0])


@dataclass
class Step:
    """An iteration that the engine kept."""

    settled: State  # `before`, without any extrapolation of its columns
    before: State
    cautious: State  # the new factors; with cellwise weights, under the old noise
    after: State | None  # with the new noise, unless the engine went on to change that
    bound: float
    floor: float

    @property
    def cellwise(self):
        return self.before.record["weighting"] == "cellwise"


def kept_steps(trace):
    for run, later in pairwise(trace.runs):
        state = section(run, "state.")
        kept = "fallback.rank" in later and later["bound"] != run["bound"]
        starting = np.isnan(state["row_sums.entropy"]) or state["columns.form"] == "none"
        if not kept or starting:
            continue
        before = State(state)
        yield Step(
            State(section(run, "fallback.")) if move_of(run) == "extrapolate" else before,
            before,
            State(section(later, "fallback.")),
            None if move_of(later) in MOVES[:3] else State(section(later, "state.")),
            later["bound"],
            trace.model["likelihood.variance_floor"] + state["likelihood.annealing.variance"],
        )


def assert_is_one_of(updates, found, tolerance):
    """Each item sweeps its coordinates until it settles, so any sweep may be its last."""
    distances = [np.abs(update.mean - found.mean).max(axis=1) for update in updates]
    for item, sweeps in enumerate(np.argmin(distances, axis=0)):
        for part in "mean", "covariance":
            expected = getattr(updates[sweeps], part)[item]
            atol = tolerance * np.abs(expected).max()
            np.testing.assert_allclose(getattr(found, part)[item], expected, rtol=0, atol=atol)
