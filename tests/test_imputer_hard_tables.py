"""Extreme rows, values that go missing together, limits, and what a saved imputer gives away."""

import numpy as np
import pytest
from imputation import coverage, curved, error, gaussian, holed, imputer
from release import RELEASES

import bayesmf
from bayesmf import BayesMFWarning

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize(("share", "level"), [(0.02, 500), (0.06, -500), (0.15, 500)])
def test_a_small_group_that_another_column_marks_is_not_wild(share, level):
    rng = np.random.default_rng(0)
    is_member = rng.random(1000) < share
    truth = np.column_stack([is_member, gaussian(1000, 3)[0]])
    truth[is_member, 3] = rng.normal(level, 20, is_member.sum())
    table, lost = truth.copy(), np.arange(1000) % 4 == 0
    table[lost, 3] = np.nan
    errors = abs(imputer().fit_transform(table) - truth)[:, 3]
    assert np.median(errors[lost & is_member]) < 50
    assert np.median(errors[lost & ~is_member]) < 1


def test_a_small_group_that_a_shifted_column_marks():
    rng = np.random.default_rng(0)
    is_member = np.arange(1000) % 25 < 1
    table = rng.normal(size=(1000, 3)) + np.outer(is_member, [6, 0, 0])
    table[is_member, 2] = rng.normal(1000, 50, 40)
    table[::4, 2] = np.nan
    assert np.median(imputer().fit_transform(table)[::100, 2]) > 750


@pytest.mark.parametrize("shift", [6, 1000])
def test_a_wild_cell_in_a_new_row_is_ignored(shift):
    truth = gaussian(500, 6)[0]
    model, new = imputer().fit(holed(truth)), truth.copy()
    new[:, 0], new[:, 1] = np.nan, new[:, 1] + shift
    assert error(model.transform(new), truth, np.isnan(new)) < 0.65


def test_rows_of_nothing_but_a_code_leave_the_others_calibrated():
    truth = gaussian(500, 6)[0]
    table = holed(truth)
    table[:5] = -999
    model, missing = imputer().fit(table), np.isnan(table)
    assert error(model.transform(table), truth, missing) < 0.7
    assert coverage(model.predict_interval(table), truth, missing) > 0.91


def test_a_code_that_no_other_column_explains_is_wild():
    truth = gaussian(800)[0]
    table = holed(truth)
    missing = np.isnan(table)
    table[~missing & (np.random.default_rng(2).random(table.shape) < 0.05)] = -999
    assert error(imputer().fit_transform(table), truth, missing) < 0.7


@pytest.mark.parametrize("size", [1.2, 3, 30])
def test_a_new_row_far_along_a_line_is_followed(size):
    rng = np.random.default_rng(0)
    slopes = np.array([50, 95, -3, 0, 0])
    table = rng.random((300, 1)) * slopes + rng.normal(0, [0.3, 0.3, 0.03, 1, 1], (300, 5))
    row = np.where([0, 1, 0, 0, 0], np.nan, size * slopes)[None]
    model = imputer().fit(table)
    lower, upper = model.predict_interval(row)
    assert model.transform(row)[0, 1] == pytest.approx(95 * size, rel=0.1)
    assert lower[0, 1] < 95 * size < upper[0, 1]


@pytest.mark.parametrize(("copies", "jitter"), [(2, 0), (5, 0), (2, 1e-3)])
def test_copies_of_rows_do_not_narrow_the_intervals(copies, jitter):
    truth = curved(200)
    table = holed(truth)
    listed = np.vstack([table] * copies)
    listed *= 1 + np.random.default_rng(0).normal(0, jitter, listed.shape)
    assert coverage(imputer().fit(listed).predict_interval(table), truth, np.isnan(table)) > 0.88


def test_copies_of_a_column_that_go_missing_together():
    truth = gaussian(500, 4, 0.5)[0][:, [0, 0, 1, 2, 3]] * [1, 2.2, 1, 1, 1]
    table = truth.copy()
    table[::4, :2] = np.nan
    model, missing = imputer().fit(table), np.isnan(table)
    assert coverage(model.predict_interval(table), truth, missing) > 0.9
    assert model.held_out_error_[0] == pytest.approx(
        error(model.transform(table), truth, missing), rel=0.3
    )


def test_columns_that_a_whole_batch_lacks():
    rng = np.random.default_rng(1)
    batch = np.repeat(np.arange(4), 15)
    truth = rng.normal(0, 0.5, (4, 120))[batch] + 0.3 * gaussian(60, 120, 0.5)[0]
    lacked = batch[:, None] == np.arange(120) // 20
    table = np.where(lacked, np.nan, holed(truth, 0.02))
    assert coverage(imputer().fit(table).predict_interval(table), truth, lacked) > 0.87


def test_columns_that_a_site_lacks_in_a_narrow_table():
    foretold, found = [], []
    for seed in range(4):
        site = np.repeat(np.arange(5), 40)
        truth = np.random.default_rng(seed).normal(size=(5, 12))[site] + 0.3 * gaussian(200, 12)[0]
        table = np.where(site[:, None] == np.arange(12) // 2, np.nan, truth)
        model = imputer().fit(table)
        foretold.append(np.nanmean(model.held_out_error_**2))
        found.append(np.mean((model.transform(table) - truth)[np.isnan(table)] ** 2))
    assert np.mean(foretold) > 0.6 * np.mean(found)


def test_one_value_leaves_a_column_uncertain():
    table = gaussian(100)[0]
    table[1:, 0] = np.nan
    lower, upper = imputer().fit(table).predict_interval(table)
    assert (upper - lower)[1:, 0].min() > abs(table[0, 0])


@pytest.mark.parametrize("is_fitted_with_limits", [True, False])
def test_a_trace_lies_between_zero_and_its_limit(is_fitted_with_limits):
    truth = np.exp(1.5 * gaussian(300)[0])
    truth[:, 4] = 1 - 1 / (1 + 9 * truth[:, 4])  # skewed to the left
    limits = np.quantile(truth, 0.4, axis=0)
    table, below = np.maximum(truth, limits), truth < limits
    marks = -below.astype(int)
    model = imputer().fit(table, censored=marks) if is_fitted_with_limits else imputer().fit(truth)
    filled, interval = (
        model.transform(table, censored=marks),
        model.predict_interval(table, censored=marks),
    )
    for result in filled, *interval, *model.sample(table, 3, censored=marks):
        assert ((result > 0) & (result < limits))[below].all()
    assert (np.square(filled - truth).sum(axis=0) < np.square(table - truth).sum(axis=0)).all()
    assert coverage(interval, truth, below & (np.arange(5) < 4)) > 0.88


def test_a_column_wholly_beyond_its_limit_is_named():
    table = np.column_stack([gaussian(60)[0], np.full(60, 9.0)])
    with pytest.warns(BayesMFWarning, match="wholly censored, first 5"):
        imputer(detection_limits=(None, 9)).fit(table)


def test_a_saved_imputer_holds_no_training_value(tmp_path):
    table = np.exp(gaussian(150, 4, 0.3)[0])
    table[:3] *= [[6], [11], [17]]  # rows that a component could sit on
    table[5:] = holed(table[5:], 0.1)
    imputer().fit(table).save(tmp_path / "model")
    with np.load(tmp_path / "model") as file:
        arrays = {name.removeprefix("model."): file[name] for name in file if name != "header"}
    working = (table - arrays["columns.center"]) / arrays["columns.unit"]
    logs = np.log(working - arrays["columns.log_origin"])
    in_view = (logs - arrays["columns.log_center"]) / arrays["columns.log_unit"]
    assert arrays["donors.values"].size == 0
    for name, array in arrays.items():
        if name.startswith("columns."):
            assert not any(
                np.isclose(form, array, 1e-7, 0).any() for form in (table, working, logs)
            )
        if name.startswith("groups.") and name.endswith(".means"):
            order = arrays["groups.0.columns"][0].astype(int)
            rows = (working if ".plain." in name else in_view)[:, order]
            assert np.nanmin(abs(rows[:, None] - array).max(axis=2)) > 0.01
            assert arrays[name.replace("means", "weights")].min() > 2


def test_a_saved_imputer_is_calibrated_without_its_rows(tmp_path):
    model, truth = imputer().fit(holed(curved(800))), curved(1500, seed=3)
    new = holed(truth, seed=4)
    model.save(tmp_path / "model")
    loaded, missing = bayesmf.load(tmp_path / "model"), np.isnan(new)
    assert model.weights_["kriging"] > 0 == loaded.weights_["kriging"]
    assert error(loaded.transform(new), truth, missing) < 1.35 * error(
        model.transform(new), truth, missing
    )
    assert 0.92 < coverage(loaded.predict_interval(new), truth, missing) < 0.98
    assert np.isfinite(loaded.sample(new, 1)).all()


def test_an_imputer_of_an_earlier_release_is_saved_without_its_rows(tmp_path):
    path = RELEASES / "0.2.0" / "imputer-labelled.model"
    model = bayesmf.load(path)
    model.save(tmp_path / "model")
    loaded = bayesmf.load(tmp_path / "model")
    record, new = loaded._fitted.model, np.load(path.with_suffix(".npz"))["X"]
    assert model._fitted.model["donors.values"].size > 0 == record["donors.values"].size
    assert min(record[key].min() for key in record if key.endswith("0.weights")) > 2
    lower, upper = model.predict_interval(new)
    filled = loaded.transform(new)[:, : new.shape[1]]
    assert ((lower <= filled) & (filled <= upper)).all()


def test_a_dask_array_is_filled_lazily():
    da = pytest.importorskip("dask.array")
    table = holed(curved(300))
    lazy = da.from_array(table, chunks=((100, 0, 200), 3))
    model = imputer(add_indicator=True).fit(lazy)
    filled = model.transform(lazy)
    assert isinstance(filled, da.Array)
    np.testing.assert_allclose(filled, imputer(add_indicator=True).fit_transform(table), rtol=1e-9)
    np.testing.assert_allclose(model.predict_interval(lazy)[1], model.predict_interval(table)[1])
    assert np.isfinite(model.sample(lazy, 2)[1].compute()).all()
    with pytest.raises(TypeError, match="compute"):
        imputer(time_series=True).fit(lazy)
