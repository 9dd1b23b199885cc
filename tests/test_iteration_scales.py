"""Iterations with noise scales for columns and rows, against the NumPy reference."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from engine_trace import MOST_SWEEPS, Trace, assert_is_one_of, kept_steps, section
from estimators import NOISE, planted, with_missing
from reference.iteration import Model
from reference.scales import ScalePrior

from bayesmf import BayesianNMF, RobustMF

ROWS, COLUMNS, RANK = 37, 23, 3
QUIETEST = 0.02  # a column's floor, as a share of the median column's noise


@dataclass
class Case:
    trace: Trace
    nonnegative: bool
    tolerance: float

    def __post_init__(self):
        self.steps = list(kept_steps(self.trace))
        self.observed = ~np.isnan(self.trace.X)
        assert self.steps

    def model(self, state, floors_of=None):
        """The reference in this state's weighted units."""
        weights = state.record["scales.weights"]
        typical_noise = (floors_of or state).record["scales.typical_noise"]
        scales = state.record["rows"]["factor.noise_scales"]
        return Model(
            self.trace.X / self.trace.units * weights,
            self.nonnegative,
            row_weights=1 / scales if scales.size else 1.0,
            column_floors=(QUIETEST * typical_noise * weights) ** 2,
        )

    def column_bound(self, state):
        weights = state.record["scales.weights"][0]
        return prior_of(state, "column").bound(weights, self.observed.sum(axis=0))

    def bound(self, step):
        state = step.before if step.cellwise else step.cautious
        # A state does not keep the prior of its rows' weights. Their term is checked as it is made.
        scales = self.column_bound(state) + state.record["scales.row_sums.bound"]
        model = self.model(state, floors_of=step.before)  # they are lowered after the bound
        return model.bound(state.rows, state.columns, state.noise, step.floor) + scales


def prior_of(state, side):
    return ScalePrior(**section(state.record, f"scales.{side}_prior."))


@pytest.fixture(
    scope="module",
    params=[
        (factors, scale, noise, holes)
        for factors in ("gaussian", "truncated")
        for scale in ("features", "both")
        for noise, holes in (
            ("gaussian", "complete"),
            ("gaussian", "holes"),
            ("gaussian_mixture", "holes"),
            ("asymmetric_laplace", "complete"),
        )
    ],
    ids="-".join,
)
def case(request):
    factors, scale, noise, holes = request.param
    rng = np.random.default_rng(0)
    truth = planted(ROWS, COLUMNS, RANK)[1]
    errors = rng.normal(size=truth.shape) if noise == "gaussian" else rng.standard_t(3, truth.shape)
    errors *= 2 * NOISE * rng.lognormal(0, 0.5, (ROWS, 1)) * rng.lognormal(0, 0.5, COLUMNS)
    X = with_missing((truth + errors) * np.logspace(-1, 1, COLUMNS), 0.2 * (holes == "holes"))
    estimator = RobustMF if factors == "gaussian" else BayesianNMF
    model = estimator(RANK, noise=noise, scale=scale, max_iter=10, tol=0)
    # The engine stops just short of the fixed point of a Laplace component's scale.
    return Case(Trace(model, X), factors != "gaussian", 2e-3 if "laplace" in noise else 1e-6)


def test_the_rows_their_weights_and_then_the_columns_get_their_best_values(case):
    for step in case.steps:
        before, new, model = step.before, step.cautious, case.model(step.before)
        m, s = model.residuals(before.rows, before.columns, step.floor)
        cells = precisions, shifts = before.noise.weigh(m, s)[:2]

        if "scales.row_prior.mean" in before.record:
            prior, counts = prior_of(before, "row"), case.observed.sum(axis=1)
            old = np.broadcast_to(model.row_weights, (ROWS, 1))[:, 0]
            sums = old, counts, np.sum(precisions * s, axis=1), np.nansum(shifts * m, axis=1)
            best = np.vectorize(prior.best_weight)(*sums)
            model = replace(model, row_weights=case.model(new).row_weights)
            np.testing.assert_allclose(model.row_weights[:, 0], best, rtol=case.tolerance)
            bound = prior.bound(model.row_weights[:, 0], counts)
            assert new.record["scales.row_sums.bound"] == pytest.approx(bound, abs=1e-6)

        rows, old_columns = new.rows_as_solved, step.settled.columns
        prior = model.priors(before.rows, old_columns)[0]
        systems = model.row_systems(*cells, before.columns)
        updates = model.updates(systems, prior, before.rows, MOST_SWEEPS)
        assert_is_one_of(updates, rows, case.tolerance)

        if step.cellwise:  # otherwise the columns are in their new units already
            prior = model.priors(rows, old_columns)[1]
            systems = model.column_systems(*cells, rows)
            updates = model.updates(systems, prior, before.columns, MOST_SWEEPS)
            assert_is_one_of(updates, new.columns.times(new.rotation.T), case.tolerance)


def test_the_bound_has_every_constant(case):
    # The columns' weights have no term until they are first learned.
    steps = [step for step in case.steps if step.before.record["scales.column_sums.items"]]
    assert steps
    for step in steps:
        assert step.bound == pytest.approx(case.bound(step), abs=10 * case.tolerance)


def test_the_reported_bound_is_in_the_datas_units(case):
    jacobian = -case.observed.sum(axis=0) @ np.log(case.trace.units)
    best = max(step.bound for step in case.steps) + jacobian
    assert np.abs(case.trace.model["lower_bounds"][0] - best).min() < 1e-8
