"""The callback and the progress bar."""

import numpy as np
import pytest
from estimators import (
    assert_finite,
    assert_same,
    each_batch_estimator,
    each_estimator,
    make,
    no_stray_warnings,
    outputs,
    planted,
    variants_but,
    with_missing,
)

pytestmark = no_stray_warnings
X = with_missing(planted()[0])


def reports_of(model):
    reports = []
    model.fit(X, callback=reports.append)
    return reports


@each_batch_estimator
def test_the_callback_hears_of_every_iteration_and_changes_nothing(name):
    model = make(name)
    reports = reports_of(model)
    assert {report.stage for report in reports} <= {"noise", "start", "fit"}
    main = [report for report in reports if report.stage == "fit"]
    assert [report.iteration for report in main] == list(range(1, model.n_iter_ + 1))
    assert main[-1].n_components == model.n_components_
    assert main[-1].lower_bound == pytest.approx(model.lower_bound_)
    assert_same(outputs(model, X), outputs(make(name).fit(X), X))


def test_a_robust_start_reports_its_sweeps_and_does_not_count_them_as_iterations():
    reports = reports_of(make("robust", noise="gaussian_mixture", scale="global"))
    sweeps = [report for report in reports if report.stage == "start"]
    assert len(sweeps) >= 3
    assert all(sweep.iteration == 0 and np.isnan(sweep.lower_bound) for sweep in sweeps)
    assert reports[len(sweeps)].iteration == 1


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@variants_but("stream", "stream-posterior")
def test_a_fit_that_is_stopped_at_any_stage_is_usable(name):
    stages = [report.stage for report in reports_of(make(name))]
    for last in {stages.index(stage) for stage in stages} | {len(stages) // 2}:
        heard = []

        def stop(progress, heard=heard, last=last):
            heard.append(progress)
            return len(heard) > last

        assert_finite(make(name, n_init=2).fit(X, callback=stop), X)
        assert len(heard) == last + 1


@each_batch_estimator
@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt])
def test_an_error_in_the_callback_surfaces_and_the_earlier_fit_stays(name, failure):
    def fail(progress):
        if progress.stage == "fit":
            raise failure

    model = make(name).fit(X)
    expected = outputs(model, X)
    with pytest.raises(failure):
        model.fit(X[:20, :6], callback=fail)
    assert_same(outputs(model, X), expected)


@each_batch_estimator
def test_the_bar_fills_on_standard_error(name, capfd):
    model = make(name, verbose=1).fit(X)
    out, err = capfd.readouterr()
    drawings = err.split("\r")[1:]
    filled = [int(drawing.partition("%")[0]) for drawing in drawings]
    assert out == ""
    assert filled == sorted(filled)
    assert (filled[0], filled[-1]) == (0, 100)
    assert f"fitting: iteration {model.n_iter_}, rank {model.n_components_}" in drawings[-1]
    assert err.endswith("\n")


@each_batch_estimator
def test_a_failed_fit_does_not_fill_the_bar(name, capfd):
    with pytest.raises(ValueError, match="infinity"):
        make(name, verbose=1).fit(np.full_like(X, np.inf))
    assert "100%" not in capfd.readouterr().err


def test_a_stream_reports_each_batch(capfd):
    make("stream", verbose=1).partial_fit(X).partial_fit(X)
    assert capfd.readouterr().err.splitlines() == ["40 rows, rank 3", "80 rows, rank 3"]


@each_estimator
def test_a_fit_is_silent_by_default(name, capfd):
    outputs(make(name).fit(X), X)
    assert capfd.readouterr() == ("", "")
