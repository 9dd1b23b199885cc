"""Every build of the core, precision and thread count computes the same fit."""

import pickle

import numpy as np
import pytest
from estimators import (
    NOISE,
    VARIANTS,
    assert_same,
    each_variant,
    make,
    no_stray_warnings,
    outputs,
    planted,
    rms,
    run_python,
    with_missing,
)
from matrices import fit, signal
from scipy import sparse

from bayesmf import _native

pytestmark = no_stray_warnings
FORMS = ["complete", "holes", "sparse zeros", "sparse holes"]


def problem(name, form, shape, dtype="float64", rank=3):
    """Return an estimator and its matrix. No size here is a multiple of a vector's length."""
    X = planted(*shape, rank)[0].astype(dtype)
    if name == "counts":
        X = np.abs(20 * X).round()
    if form != "complete":
        X = with_missing(X)
    if form == "sparse zeros":
        X = sparse.csr_array(np.where(X < 0.05, 0, X))
    if form == "sparse holes":
        X = sparse.csr_array(np.nan_to_num(X))
    return make(name, unstored="missing" if form == "sparse holes" else "zero"), X


def summary(model, X):
    low_rank, std = model.fit(X).reconstruct(X, return_std=True)
    return model.n_components_, low_rank, std, model.score(X)


def summaries():
    return {
        (name, form, dtype): summary(*problem(name, form, (53, 37), dtype))
        for name in VARIANTS
        for form in FORMS
        for dtype in ("float64", "float32")
    }


def are_close(found, expected, tolerance):
    """The tolerance is a share of the noise, of the deviations, and of a nat for each cell."""
    return (
        found[0] == expected[0]
        and rms(found[1] - expected[1]) <= tolerance * NOISE
        and rms(found[2] - expected[2]) <= tolerance * rms(expected[2])
        and abs(found[3] - expected[3]) <= tolerance
    )


@pytest.fixture(scope="module")
def here():
    return summaries()


@pytest.mark.parametrize(
    "build", sorted(set(_native.core.usable_instruction_sets()) - {_native.instruction_set})
)
def test_every_instruction_set_agrees(build, here, tmp_path):
    script = """
        import pathlib, pickle, sys, test_kernels
        pathlib.Path(sys.argv[1]).write_bytes(pickle.dumps(test_kernels.summaries()))
        print(test_kernels._native.instruction_set)
    """
    assert build in run_python(script, tmp_path / "fits", BAYESMF_INSTRUCTION_SET=build)
    there = pickle.loads((tmp_path / "fits").read_bytes())
    tolerance = {"float64": 1e-6, "float32": 0.1}
    assert [key for key in here if not are_close(there[key], here[key], tolerance[key[2]])] == []


def test_an_instruction_set_that_cannot_run_is_an_error():
    script = """
        try:
            import bayesmf._native
        except ImportError as error:
            print(error)
    """
    assert "'mmx', but only these" in run_python(script, BAYESMF_INSTRUCTION_SET="mmx")


@each_variant
def test_float32_agrees_with_float64(name, here):
    fits = {form: (here[name, form, "float32"], here[name, form, "float64"]) for form in FORMS}
    assert [form for form, pair in fits.items() if not are_close(*pair, 0.1)] == []


@pytest.mark.parametrize("shape", [(2501, 67), (67, 2501)], ids=["tall", "wide"])
@pytest.mark.parametrize(
    ("name", "form"),
    [
        *((name, form) for name in ("robust-gaussian", "nmf") for form in FORMS),
        ("robust", "holes"),
        ("robust-centered", "sparse holes"),
        ("robust-scaled", "sparse zeros"),
        ("robust-grid", "holes"),
        ("nmf-asymmetric_laplace", "complete"),
        ("counts", "sparse zeros"),
        ("stream", "holes"),
    ],
)
def test_two_threads_agree_with_one_and_repeat_their_bits(name, form, shape):
    model, X = problem(name, form, shape, rank=5)
    model.set_params(n_components=5, max_iter=4, tol=1e-6)
    one, two, again = (summary(model.set_params(n_jobs=n), X) for n in (1, 2, 2))
    assert are_close(two, one, 1e-6)
    assert are_close(again, two, 0)


@pytest.mark.parametrize("shape", [(2501, 67), (67, 2501)], ids=["tall", "wide"])
@pytest.mark.parametrize("name", ["robust", "robust-gaussian", "robust-scaled", "nmf"])
def test_the_floats_of_a_large_fit_cost_nothing_beside_its_noise(name, shape):
    """A `tol` below the default keeps the work in float64."""
    model, X = problem(name, "holes", shape, rank=5)
    model.set_params(n_components=5, max_iter=4)
    one, two = (summary(model.set_params(n_jobs=n), X) for n in (1, 2))
    assert are_close(two, one, 1e-3)
    assert are_close(one, summary(model.set_params(tol=0.99e-5), X), 0.1)


@pytest.mark.parametrize("unit", [1e-200, 1e-30, 1e30, 1e200])
def test_a_large_fit_keeps_float64_for_values_beyond_the_range_of_floats(unit):
    X, truth, _ = signal(900, 700, 20)
    model = fit(np.round(X, 1) * unit, noise="gaussian_mixture", scale="global")
    assert rms(model.reconstruct() / unit - truth) < 0.04


@pytest.mark.parametrize("shape", [(2501, 67), (67, 2501)], ids=["tall", "wide"])
def test_every_method_agrees_on_any_number_of_threads(shape):
    model, X = problem("robust-gaussian_mixture", "holes", shape, rank=5)
    expected = outputs(model.set_params(n_jobs=1).fit(X), X)
    assert_same(outputs(model.set_params(n_jobs=3), X), expected, 1e-9)
