"""The properties that every estimator has, under each of its options.

To add an estimator or an option, give it a line in `_VARIANTS` of estimators.py. Every property
here then runs on it. If one cannot hold, name the variant in that test's `every`, with the reason.
"""

import copy
import pickle
from functools import cache

import estimators
import numpy as np
import pytest
from estimators import (
    CONTRACT_ONLY,
    NOISE,
    VARIANTS,
    assert_same,
    no_stray_warnings,
    outputs,
    planted,
    planted_counts,
    rms,
)
from numpy.testing import assert_allclose

import bayesmf

pytestmark = no_stray_warnings
NAMES = [*VARIANTS, *CONTRACT_ONLY]
STREAMS = "stream_", "online"
N_ROWS, N_COLUMNS = 80, 24
WILD = 7, 5  # the place of the wild cell


def every(**exempt):
    """Run a test on each variant. A keyword exempts one, or a whole estimator (`nmf_`)."""

    def case(name):
        keys = name.replace("-", "_"), name.partition("-")[0] + "_"
        reasons = [exempt[key] for key in keys if key in exempt]
        return pytest.param(name, marks=[pytest.mark.skip(reason=why) for why in reasons])

    return pytest.mark.parametrize("name", [case(name) for name in NAMES])


class Table:
    """Planted data that suit an estimator, with a tenth of the values missing."""

    def __init__(self, name, rows=N_ROWS):
        if name.startswith("counts"):
            self.whole, self.truth = planted_counts(rows, N_COLUMNS, level=100.0)
            self.noise = np.sqrt(self.truth + 1)
        else:
            self.whole, self.truth = planted(rows, N_COLUMNS)
            self.noise = np.full(self.whole.shape, NOISE)
        self.missing = np.random.default_rng(1).random(self.whole.shape) < 0.1
        self.missing[WILD] = False
        self.X = np.where(self.missing, np.nan, self.whole)

    def distance(self, found, expected):
        """The root mean square difference at the missing values, in deviations of the noise."""
        return rms(((found - expected) / self.noise)[self.missing])

    def with_wild_cell(self, value):
        wild = self.X.copy()
        wild[WILD] = value
        return wild


def make(name, **parameters):
    return estimators.make(name, **{"n_jobs": 1, **parameters})


@cache
def fitted(name, rows=N_ROWS, **parameters):
    table = Table(name, rows)
    return table, make(name, **parameters).fit(table.X)


def filled(model, X):
    return getattr(model, "impute", model.transform)(X)


def fit_to(name, X, **parameters):
    """Fit a table of any width. Views need a label for each of its columns."""
    model = make(name, **parameters)
    if getattr(model, "views", None):
        model.set_params(views=np.resize(model.views, X.shape[1]))
    return model.fit(X)


def refilled(name, X, **parameters):
    return filled(fit_to(name, X, **parameters), X)


def answers(model, X):
    """Return everything that the model says of each row of X, by name."""
    found = {"filled": filled(model, X)}
    found["lower"], found["upper"] = model.predict_interval(X)
    if hasattr(model, "components_"):
        found["scores"], found["scores_std"] = model.transform(X, return_std=True)
        found["outlier_probability"] = model.outlier_probability(X)
        found["residuals"] = np.nan_to_num(model.standardized_residuals(X))
        found["density"] = model.score_samples(X)
        found["p_value"] = model.sample_diagnostics(X)["p_value"].to_numpy()
    return found


def everything(model, X):
    return answers(model, X) | (outputs(model, X) if hasattr(model, "components_") else {})


# Units and offsets


@every(counts_="Counts have no unit.")
@pytest.mark.parametrize(
    ("dtype", "extreme", "tolerance"), [("float64", 1e150, 1e-6), ("float32", 1e30, 5e-2)]
)
def test_the_unit_of_the_table_changes_nothing(name, dtype, extreme, tolerance):
    plain = planted()[0].astype(dtype)
    plain[::3, 4] = plain[1::5, 9] = np.nan
    expected = fit_to(name, plain)
    wanted = filled(expected, plain), *expected.predict_interval(plain)
    # Its running sums are squares in the data's units, which lose digits near 1e-300.
    smallest = max(1 / extreme, 1e-130) if name == "online" else 1 / extreme
    for unit in extreme, smallest:
        X = (unit * plain.astype(float)).astype(dtype)
        model = fit_to(name, X)
        found = filled(model, X), *model.predict_interval(X)
        assert rms(np.array(found, float) / unit - wanted) < tolerance * NOISE
        if hasattr(model, "components_"):
            assert model.n_components_ == expected.n_components_
            assert model.noise_.std / unit == pytest.approx(expected.noise_.std, rel=tolerance)
            shifted = model.score(X) + np.log(unit)
            assert shifted == pytest.approx(expected.score(plain), abs=tolerance)


@every(
    counts_="Counts have no unit.",
    stream_posterior="TG-INMF has one scale of noise for all columns.",
    robust_global="It was told that all columns have the same noise.",
    robust_centered="A row's offset is the same number in every column.",
    nmf_map="Unless it is given `scale`, it has one scale of noise for all columns.",
    nmf_fractions="The same holds for learned spectra, which test_fractions.py tries with `scale`.",
)
def test_columns_may_have_units_of_their_own(name):
    table, model = fitted(name)
    units = np.random.default_rng(2).permutation(np.logspace(-4, 4, N_COLUMNS))
    assert table.distance(refilled(name, table.X * units) / units, filled(model, table.X)) < 0.5


@every(
    counts_="Counts have a true zero.",
    nmf_="Non-negative factors have no offsets.",
    stream_="Non-negative factors have no offsets.",
)
def test_an_offset_in_one_column_hides_neither_the_factors_nor_a_spike(name):
    table, expected = fitted(name)
    offsets = 1.7e12 * (np.arange(N_COLUMNS) == WILD[1])  # a time in milliseconds
    centered = {"center": "features"} if expected.get_params().get("center", "") is None else {}
    X = table.X + offsets
    model = make(name, **centered).fit(X)
    assert table.distance(filled(model, X) - offsets, filled(expected, table.X)) < 0.5
    if hasattr(expected, "outlier_probability"):
        assert model.noise_.std == pytest.approx(NOISE, rel=0.1)
        X[WILD] += 20 * NOISE
        model = make(name, screen=True, **centered).fit(X)
        assert model.outlier_probability(X)[WILD] > 0.9


# Order and duplicates. A start is random, so two fits agree only to within a part of the noise.


def change_from_shuffling(name, axis):
    table, model = fitted(name)
    order = np.random.default_rng(3).permutation(table.X.shape[axis])
    found = refilled(name, table.X.take(order, axis)).take(np.argsort(order), axis)
    return table.distance(found, filled(model, table.X))


@every()
def test_the_order_of_the_rows_does_not_matter(name):
    assert change_from_shuffling(name, 0) < 0.3


@every()
def test_the_order_of_the_columns_does_not_matter(name):
    assert change_from_shuffling(name, 1) < 0.3


@every()
@pytest.mark.parametrize("axis", [0, 1], ids=["rows", "columns"])
def test_a_few_duplicates_do_no_harm(name, axis):
    table, model = fitted(name)
    size = table.X.shape[axis]
    copies = np.arange(size // 12)
    found = refilled(name, table.X.take([*range(size), *copies], axis))
    originals = found.take(range(size), axis)
    assert table.distance(originals, table.truth) < 1.3 * table.distance(
        filled(model, table.X), table.truth
    )


# A row alone, in a batch and in the fit


@every(robust_grid="Its grid is the whole matrix, so a cell's neighbours lie in other rows.")
def test_a_row_gets_the_same_answers_alone_and_in_any_batch(name):
    table, model = fitted(name)
    X = table.with_wild_cell(1e4)
    X[40:] = table.whole[40:] + 5 * (np.random.default_rng(4).random((40, N_COLUMNS)) < 0.03)
    whole = answers(model, X)
    for rows in (
        [WILD[0]],
        [79],
        [3, 3, 17],
        range(40, 80),
        np.random.default_rng(0).permutation(80),
    ):
        for key, part in answers(model, X[rows]).items():
            assert_allclose(part, whole[key][rows], rtol=1e-6, atol=1e-8, err_msg=key)


@every(
    **dict.fromkeys(STREAMS, "A stream keeps no rows."),
    imputer="It fills its training rows as new ones.",
)
def test_a_training_row_gets_the_scores_that_it_had_in_the_fit(name):
    table, model = fitted(name)
    assert table.distance(model.reconstruct(table.X), model.reconstruct()) < 0.1
    assert rms(model.transform(table.X) - model.scores_) < 0.005 * rms(model.scores_)


# Saving, seeds and threads


@every()
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_saved_pickled_or_copied_model_is_the_same_model(name, dtype, tmp_path):
    X = Table(name).with_wild_cell(1e3).astype(dtype)
    model, path = make(name).fit(X), tmp_path / "model.npz"
    model.save(path, **({"keep_data": True} if name == "imputer" else {}))
    expected = everything(model, X)
    assert expected["filled"].dtype == dtype
    for twin in bayesmf.load(path), pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert type(twin) is type(model)
        assert twin.get_params() == model.get_params()
        assert vars(twin).keys() - {"notes_"} == vars(model).keys()
        assert_same(everything(twin, X), expected)
        if hasattr(model, "noise_"):
            assert twin.noise_.candidates == model.noise_.candidates


@every()
def test_the_same_seed_gives_the_same_bits(name):
    table, model = fitted(name)
    assert_same(everything(make(name).fit(table.X.copy()), table.X), everything(model, table.X))


@every()
def test_threads_change_only_the_rounding(name):
    table, model = fitted(name, 300)  # enough rows to be shared out
    assert table.distance(refilled(name, table.X, n_jobs=2), filled(model, table.X)) < 1e-3


# Error bars


@every(nmf_map="Point estimates have no deviations, so its intervals are too narrow.")
def test_intervals_cover_missing_values_in_training_rows_and_in_new_rows(name):
    table = Table(name, 600)
    lower, upper = make(name).fit(table.X[:300]).predict_interval(table.X, 0.9)
    covered = (lower <= table.whole) & (table.whole <= upper)
    for rows in np.s_[:300], np.s_[300:]:
        # Of 700 values, so the standard error is 0.011.
        assert covered[rows][table.missing[rows]].mean() == pytest.approx(0.9, abs=0.045)


# Wild cells

WILD_VALUES = [(1e4, "float64"), (-999999, "float32"), (1e100, "float64")]


def screening(name):
    """Return what turns the screen on, since it is off by default under named Gaussian noise."""
    if name != "imputer" and "screen" not in make(name).get_params():
        pytest.skip("It has no screen.")
    return {"screen": True} if name in ("robust-gaussian", "nmf-map", "stream-posterior") else {}


def wild_table(name, value, dtype):
    if name.startswith("counts"):
        value = min(100 * abs(value), 1e15)
    return Table(name).with_wild_cell(value).astype(dtype)


def assert_wild_cell_is_harmless(name, model, X):
    table, clean = fitted(name, **screening(name))
    change = np.abs(filled(model, X) - filled(clean, table.X)) / table.noise
    assert rms(change[table.missing]) < 0.3
    assert change[WILD[0]][table.missing[WILD[0]]].max() < 1
    if hasattr(model, "components_"):
        assert model.n_components_ == clean.n_components_
        assert abs(model.reconstruct(X)[WILD] - table.truth[WILD]) < 3 * table.noise[WILD]
        probability = model.outlier_probability(X)
        assert probability[WILD] > 0.99
        assert np.sum(probability[WILD[0]] > 0.5) == 1


@every()
@pytest.mark.parametrize(("value", "dtype"), WILD_VALUES[1:])
def test_a_wild_cell_in_the_fit_is_flagged_and_moves_nothing(name, value, dtype):
    X = wild_table(name, value, dtype)
    assert_wild_cell_is_harmless(name, make(name, **screening(name)).fit(X), X)


@every()
@pytest.mark.parametrize(("value", "dtype"), WILD_VALUES)
def test_a_wild_cell_in_a_new_row_is_flagged_and_moves_nothing(name, value, dtype):
    _, model = fitted(name, **screening(name))
    assert_wild_cell_is_harmless(name, model, wild_table(name, value, dtype))


@every(imputer="It judges no observed value.", counts_="Its residuals are normal quantiles.")
def test_standardized_residuals_are_those_of_hiding_each_cell_and_predicting_it(name):
    table, model = fitted(name)
    row = table.whole[WILD[0]].copy()
    row[WILD[1]] += 3 * table.noise[WILD]
    hidden = np.where(np.eye(N_COLUMNS, dtype=bool), np.nan, row)
    mean, std = (np.diag(part) for part in model.reconstruct(hidden, return_std=True))
    variance = (model.noise_.std * model.noise_.feature_scales) ** 2
    expected = (row - mean) / np.sqrt(std**2 + variance)
    assert_allclose(model.standardized_residuals(row[None])[0], expected, rtol=0.1, atol=0.1)
