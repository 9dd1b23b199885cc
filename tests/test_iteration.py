"""Each iteration of the engine against the NumPy reference."""

from dataclasses import astuple, dataclass
from itertools import pairwise

import numpy as np
import pytest
from engine_trace import MOST_SWEEPS, State, Trace, assert_is_one_of, kept_steps, move_of, section
from estimators import planted, with_missing
from reference.iteration import Model
from reference.noise import learned_asymmetry
from scale import at_iteration

from bayesmf import BayesianNMF, RobustMF

ROWS, COLUMNS, RANK = 37, 23, 3
NOISES = {
    "gaussian": {"noise": "gaussian"},
    "gaussian_mixture": {"noise": "gaussian_mixture"},
    "six_gaussians": {"noise": "gaussian_mixture", "n_noise_components": 6},
    "lamf": {"noise": "alamf", "asymmetry": 0.5, "n_noise_components": 2},
    "alamf": {"noise": "alamf", "asymmetry": 0.3, "n_noise_components": 2},
    "asymmetric_laplace": {"noise": "asymmetric_laplace"},
    "one_laplace": {"noise": "asymmetric_laplace", "asymmetry": 0.4, "n_noise_components": 1},
}


@dataclass
class Case:
    model: Model
    trace: Trace
    steps: list
    tolerance: float


@pytest.fixture(
    scope="module",
    params=[
        (factors, noise, holes)
        for factors in ("gaussian", "truncated", "guided")
        for noise in (list(NOISES)[:2] if factors == "guided" else NOISES)
        for holes in ("complete", "holes")
    ],
    ids="-".join,
)
def case(request):
    factors, noise, holes = request.param
    rng = np.random.default_rng(0)
    X = planted(ROWS, COLUMNS, RANK)[0] + 0.1 * rng.exponential(size=(ROWS, COLUMNS))
    if noise != "gaussian":
        X += (rng.random(X.shape) < 0.1) * rng.uniform(-1, 3, X.shape)
    X = with_missing(X, 0.2 if holes == "holes" else 0)

    estimator = (RobustMF if factors == "gaussian" else BayesianNMF)(RANK, max_iter=8, tol=0)
    estimator.set_params(scale="global", **NOISES[noise])
    priors = [rng.uniform(0.2, 2, (2, items, RANK)) for items in X.shape]
    if factors == "guided":
        estimator.set_params(score_prior_mean=priors[0][0], score_prior_precision=priors[0][1])
        estimator.set_params(prior_mean=priors[1][0].T, prior_precision=priors[1][1].T)
    trace = Trace(estimator, X)

    # The engine divides the cells by one unit, and each factor by its square root.
    unit = trace.model["likelihood.feature_units"][0, 0]
    priors = tuple((mean / np.sqrt(unit), precision * unit) for mean, precision in priors)
    model = Model(X / unit, factors != "gaussian", priors if factors == "guided" else None)
    steps = list(kept_steps(trace))
    assert steps
    # The engine stops just short of the fixed point of a Laplace component's scale.
    return Case(model, trace, steps, 1e-3 if "laplace" in noise else 1e-6)


def test_the_rows_and_then_the_columns_get_their_best_posteriors(case):
    model = case.model
    for step in case.steps:
        before, old_columns = step.before, step.settled.columns
        cells = before.noise.weigh(*model.residuals(before.rows, before.columns, step.floor))[:2]

        rows = step.cautious.rows_as_solved
        systems = model.row_systems(*cells, before.columns)
        prior = model.priors(before.rows, old_columns)[0]
        updates = model.updates(systems, prior, before.rows, MOST_SWEEPS)
        assert_is_one_of(updates, rows, case.tolerance)

        # The rows were rotated by T, so the columns must have been by its inverse transpose.
        columns = step.cautious.columns.times(step.cautious.rotation.T)
        prior = model.priors(rows, old_columns)[1]
        updates = model.updates(
            model.column_systems(*cells, rows), prior, before.columns, MOST_SWEEPS
        )
        assert_is_one_of(updates, columns, case.tolerance)


def test_the_noise_gets_its_best_posterior(case):
    steps = [step for step in case.steps if step.after]
    assert steps
    for step in steps:
        seen = step.before if step.cellwise else step.cautious
        m, s = case.model.residuals(seen.rows, seen.columns, step.floor)
        expected, after = step.before.noise.weigh(m, s)[2], step.after
        for k, (sums, component) in enumerate(zip(expected, after.components, strict=True)):
            needed = {"gaussian": [0, 2], "alamf": [0, 1, 2]}.get(component["kind"], [0, 1, 3])
            found, wanted = (np.take(astuple(own), needed) for own in (after.sums[k], sums))
            np.testing.assert_allclose(found, wanted, rtol=case.tolerance, atol=case.tolerance)
            if component["learns_asymmetry"]:
                assert component["asymmetry"] == pytest.approx(learned_asymmetry(after.sums[k]))

            scores = component["constant"] + component["linear"] * m - component["quadratic"] * s
            scores -= component["absolute"] * np.sqrt(s)
            wanted = after.noise.components[k].describe(m, s)[0] + 0 * m
            np.testing.assert_allclose(scores, wanted, rtol=case.tolerance, atol=case.tolerance)
        np.testing.assert_allclose(after.record["noise.log_weights"][0], after.noise.log_weights)
        divergence = after.record["noise.divergence"]
        assert divergence == pytest.approx(after.noise.divergence, rel=case.tolerance)


def test_the_bound_has_every_constant(case):
    for step in case.steps:
        state = step.before if step.cellwise else step.cautious
        bound = case.model.bound(state.rows, state.columns, state.noise, step.floor)
        assert step.bound == pytest.approx(bound, abs=10 * case.tolerance)


def test_neither_the_factors_nor_the_rotation_lower_the_bound(case):
    for step in case.steps:
        before, new = step.before, step.cautious
        if step.settled is not before:
            continue
        path = [
            (before.rows, before.columns),
            (new.rows_as_solved, before.columns),
            (new.rows_as_solved, new.columns.times(new.rotation.T)),
            (new.rows, new.columns),
        ]
        bounds = [case.model.bound(*factors, before.noise, step.floor) for factors in path]
        assert np.diff(bounds).min() > -10 * case.tolerance


@pytest.mark.parametrize("estimator", [RobustMF, BayesianNMF])
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(
    "option", [{}, {"scale": "features"}, {"scale": "both"}, {"center": "both"}], ids=str
)
def test_over_a_whole_fit_a_plain_or_cautious_step_is_never_taken_back(estimator, noise, option):
    rng = np.random.default_rng(1)
    X = with_missing(planted(60, 30)[0] + 0.1 * rng.standard_t(2, (60, 30)))
    model = estimator(scale="global", **NOISES[noise])
    trace = Trace(model.set_params(**{k: v for k, v in option.items() if hasattr(model, k)}), X)
    # The engine drops its fallback when it returns to it. It has none to return to a second time,
    # so a cautious step that fell would show as a lower bound.
    for run, later in pairwise(trace.runs):
        if "trial" in run or "trial" in later or not np.isfinite(later["bound"]):
            continue
        assert later["bound"] >= run["bound"] - 1e-6
        if run["state.likelihood.weighting"] != "cellwise" and move_of(run) is None:
            assert "fallback.rank" in later


def test_the_reported_bound_is_in_the_datas_units(case):
    unit = case.trace.model["likelihood.feature_units"][0, 0]
    jacobian = -np.isfinite(case.model.X).sum() * np.log(unit)
    reported = case.trace.model["lower_bounds"][0]
    best = max(step.bound for step in case.steps) + jacobian
    assert np.abs(reported - best).min() < 1e-8


@pytest.mark.parametrize("estimator", [RobustMF, BayesianNMF])
@pytest.mark.parametrize("noise", ["gaussian", "gaussian_mixture"])
def test_the_reported_bound_is_the_references_for_the_model_returned(estimator, noise):
    rng = np.random.default_rng(2)
    X = with_missing(planted(ROWS, COLUMNS)[0] + 0.1 * rng.standard_t(3, (ROWS, COLUMNS)))
    returned = estimator(noise=noise, scale="global", screen=False, random_state=0)
    trace = Trace(returned, X)
    unit = trace.units[0]
    for run in trace.runs[2:5] + trace.runs[-3:]:
        returned.fit(X, callback=at_iteration(run["best_bounds"].size, lambda: True))
        best = State(section(run, "best.state."))
        low_rank = unit * best.rows.mean @ best.columns.mean.T
        np.testing.assert_allclose(returned.reconstruct(), low_rank, atol=1e-9)
        floor = trace.model["likelihood.variance_floor"] + best.record["annealing.variance"]
        model = Model(X / unit, estimator is BayesianNMF)
        bound = model.bound(best.rows, best.columns, best.noise, floor)
        assert returned.lower_bound_ == pytest.approx(bound - np.isfinite(X).sum() * np.log(unit))
