"""BayesianImputer on rows that are steps in time."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from imputation import coverage, error, holed, imputer
from scipy.signal import lfilter

import bayesmf
from bayesmf import BayesMFWarning

pytestmark = pytest.mark.filterwarnings("error")


def drifting(n, width, memory, seed=0):
    """Independent autoregressions with innovations of variance 1."""
    return lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=(n, width)), axis=0)


def sensors(n=960, period=24):
    """Four columns with a common cycle, a common drift, and drifts of their own."""
    cycle = 4 * np.sin(2 * np.pi * np.arange(n) / period)[:, None]
    return 20 + cycle + 0.5 * drifting(n, 1, 0.95) + 0.2 * drifting(n, 4, 0.8, seed=1)


def in_time(**parameters):
    return imputer(time_series=True, **parameters)


TRUTH = sensors()
X = holed(TRUTH, 0.1)


@pytest.fixture(scope="module")
def model():
    return in_time().fit(X)


@pytest.mark.parametrize(("length", "together"), [(1, False), (30, False), (3, True), (16, True)])
def test_each_kind_of_gap_is_filled_better_than_by_a_line_or_by_the_row(length, together):
    lots = np.random.default_rng(3).random((len(TRUTH) // length, 1 if together else 4))
    gaps = np.repeat(lots < 0.15, length, axis=0) & np.ones(4, bool)
    table = np.where(gaps, np.nan, TRUTH)
    by_line = pd.DataFrame(table).interpolate(limit_direction="both").to_numpy()
    with pytest.warns(BayesMFWarning, match="time_series=True"):
        by_row = imputer().fit_transform(table)
    model = in_time().fit(table)
    best = min(error(by_line, TRUTH, gaps), error(by_row, TRUTH, gaps))
    assert error(model.transform(table), TRUTH, gaps) < 1.02 * best
    assert coverage(model.predict_interval(table), TRUTH, gaps) > 0.88


def test_a_gap_gets_the_exact_distribution_of_an_autoregression():
    series, gap = drifting(4000, 1, 0.9), np.arange(100, 112)
    model = in_time().fit(holed(series, 0.1))
    series[[99, 112], 0], series[gap] = (4, -2), np.nan
    times = np.r_[gap, 99, 112]
    covariance = 0.9 ** abs(times[:, None] - times) / (1 - 0.81)
    slopes = np.linalg.solve(covariance[12:, 12:], covariance[12:, :12])
    spread = covariance[:12, :12] - covariance[:12, 12:] @ slopes
    np.testing.assert_allclose(model.transform(series)[gap, 0], [4, -2] @ slopes, atol=0.35)
    lower, upper = model.predict_interval(series)
    widths = (upper - lower)[gap, 0]
    np.testing.assert_allclose(widths, 3.92 * np.sqrt(spread.diagonal()), rtol=0.2)
    assert (np.diff(widths[:6]) > 0).all()
    draws = model.sample(series[:200], 400)[:, gap, 0]
    deviations = np.sqrt(spread.diagonal())
    np.testing.assert_allclose(
        np.corrcoef(draws.T), spread / np.outer(*[deviations] * 2), atol=0.17
    )


def test_periods_are_found_or_given(model):
    assert model.periods_ == (24,)
    steps = np.arange(1400)[:, None]
    weekly = sensors(1400, 10) - 4 * (steps // 10 % 7 >= 5)
    assert in_time().fit(weekly).periods_ == (10, 70)
    assert in_time().fit(sensors(400, 12) + steps[:400]).periods_ == (12,)
    for memory in 0.0, 0.9, 1.0:
        assert in_time().fit(drifting(500, 2, memory)).periods_ == ()
    for period, found in (None, ()), (7, (7,)), ([24, 5000], (24, 5000)):
        assert in_time(period=period).fit(X[:200]).periods_ == found
    for period in 1, 2.5, "daily":
        with pytest.raises(ValueError, match="period is"):
            in_time(period=period).fit(X)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2021-03-20", periods=240, freq="h", tz="Europe/Paris"),
        pd.date_range("2021-03-20", periods=240, freq="D", tz="Europe/Paris"),
        pd.date_range("2001-01-01", periods=240, freq="MS"),
        pd.period_range("1950", periods=240, freq="Q"),
        pd.to_timedelta(np.arange(240) * 5, "ms"),
    ],
)
def test_a_time_index_orders_the_rows_and_shows_absent_steps(times):
    rows = np.random.default_rng(0).permutation(np.r_[0:100, 110:240])
    table = X[:240].copy()
    table[100:110] = np.nan
    frame = pd.DataFrame(table, times).iloc[rows]
    filled = in_time().set_output(transform="pandas").fit_transform(frame)
    assert filled.index.equals(frame.index)
    np.testing.assert_array_equal(filled, in_time().fit_transform(table)[rows])


@pytest.mark.parametrize(
    ("minutes", "words"),
    [
        ([0, 60, 120, 150, 180, 240, 300], "Resample"),
        ([0, 60, 60], "several rows"),
        ([0, 1, 2, 9e6], "stray"),
    ],
)
def test_times_that_fit_no_grid_are_refused(minutes, words):
    times = pd.Timestamp("2020") + pd.to_timedelta(minutes, "min")
    with pytest.raises(ValueError, match=words):
        in_time().fit(pd.DataFrame(X[: len(times)], times))


def test_a_spike_is_ignored_but_a_new_level_is_followed(model):
    new = TRUTH[:200].copy()
    new[50, 0], new[100:, 1] = -999, new[100:, 1] + 100
    new[51, 0] = new[150, 1] = np.nan
    filled = model.transform(new)
    assert filled[51, 0] == pytest.approx(TRUTH[51, 0], abs=1)
    assert filled[150, 1] == pytest.approx(TRUTH[150, 1] + 100, abs=8)


def test_a_category_follows_its_neighbours_in_time():
    states = np.array(["dry", "wet", "icy"], object)[np.arange(600) // 25 % 3]
    frame = pd.DataFrame({"road": states, "noise": drifting(600, 1, 0)[:, 0]})
    lost = np.random.default_rng(0).random(600) < 0.2
    frame.loc[lost, "road"] = None
    assert np.mean((in_time().fit_transform(frame)[:, 0] == states)[lost]) > 0.9


@pytest.mark.parametrize("n", [1, 2, 3, 9])
def test_short_series_give_finite_results(model, n):
    rows = holed(TRUTH[:n], 0.4)
    for fitted in model, in_time().fit(TRUTH[:n]):
        assert np.isfinite([*fitted.predict_interval(rows), *fitted.sample(rows, 2)]).all()


def test_a_saved_series_model_needs_no_rows(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = bayesmf.load(tmp_path / "model")
    assert loaded.periods_ == (24,)
    assert error(loaded.transform(X), model.transform(X), np.isnan(X)) < 0.02
    np.testing.assert_allclose(in_time(n_jobs=2).fit_transform(X), model.transform(X), rtol=1e-6)


def test_rows_that_are_only_sorted_by_class_get_no_note():
    classes = np.repeat([0, 10, 20], 100)[:, None]
    assert np.isfinite(imputer().fit_transform(holed(classes + drifting(300, 4, 0)))).all()


@pytest.mark.parametrize("in_column", [False, True])
@pytest.mark.parametrize("form", [pd.DatetimeIndex, lambda t: t.date, lambda t: t.astype(str)])
def test_shuffled_rows_are_ordered_by_dates_of_any_form(form, in_column):
    days = pd.date_range("2023-01-01", periods=120, name="day")
    ordered = pd.DataFrame(X[:120], days, list("abcd")).drop(days[50:55])
    table = ordered.set_axis(pd.Index(form(ordered.index), name="day"))
    table = (table.reset_index() if in_column else table).sample(frac=1, random_state=0)
    with pytest.warns(BayesMFWarning, match="pass through") if in_column else nullcontext():
        filled = in_time().set_output(transform="pandas").fit_transform(table)
    assert filled.index.equals(table.index)
    np.testing.assert_allclose(filled.sort_index()[list("abcd")], in_time().fit_transform(ordered))
