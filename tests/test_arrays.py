"""Dtypes, layouts, labels and subsets of rows, for every estimator."""

import numpy as np
import pandas as pd
import pytest
from estimators import (
    NOISE,
    assert_same,
    each_continuous_batch_estimator,
    each_estimator,
    each_variant,
    make,
    no_stray_warnings,
    outputs,
    planted,
    rms,
    with_missing,
)
from scipy import sparse

from bayesmf import RobustMF

pytestmark = no_stray_warnings
X, _ = planted()
FRAME = pd.DataFrame(X, [f"cell {i}" for i in range(40)], list("abcdefghijkl"))


def unaligned(_):
    view = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    view[:] = X
    assert not view.flags.aligned
    return view


def memory_mapped(folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


ARRAYS = {
    "int64": lambda _: (100 * X).astype(np.int64),
    "uint8": lambda _: (20 * X.clip(0)).astype(np.uint8),
    "bool": lambda _: X > 1,
    "float16": lambda _: X.astype(np.float16),
    "longdouble": lambda _: X.astype(np.longdouble),
    "big-endian": lambda _: X.astype(">f8"),
    "big-endian float32": lambda _: X.astype(">f4"),
    "Fortran": lambda _: np.asfortranarray(X),
    "strided": lambda _: X.repeat(2, axis=1)[::-1, ::2],
    "unaligned": unaligned,
    "read-only": lambda _: np.broadcast_to(X, X.shape),
    "memmap": memory_mapped,
    "lists": lambda _: X.tolist(),
    "frame of mixed types": lambda _: (10 * FRAME).round().astype({"a": int, "b": "float32"}),
}


@each_estimator
@pytest.mark.parametrize("kind", ARRAYS)
def test_any_array_is_fitted_as_its_contiguous_copy(name, kind, tmp_path):
    given = ARRAYS[kind](tmp_path)
    plain = np.array(given, np.float32 if "float32" in kind else np.float64, order="C")
    assert_same(outputs(make(name).fit(given), given), outputs(make(name).fit(plain), plain))
    np.testing.assert_array_equal(np.asarray(given), plain)


@each_estimator
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_float32_stays_float32(name, container):
    single = container(X.astype(np.float32))
    found = outputs(make(name).fit(single), single)
    wider = {key for key, value in found.items() if value.dtype != np.float32}
    assert wider == {"lower_bound", "score", *(key for key in found if key.startswith("noise"))}


@each_variant
@pytest.mark.parametrize(("fitted", "given"), [("float32", "float64"), ("float64", "float32")])
def test_fit_in_one_dtype_and_transform_in_another(name, fitted, given):
    model = make(name).fit(X.astype(fitted))
    assert model.transform(X.astype(given)).dtype == given
    difference = model.reconstruct(X.astype(given)) - model.reconstruct(X.astype(fitted))
    assert rms(difference) < 0.05 * NOISE


@each_estimator
@pytest.mark.parametrize(
    ("given", "message"),
    [
        (X[0], "2D"),
        (X[None], "dim 3"),
        (X[:0], "0 sample"),
        (X[:, :0], "0 feature"),
        (X + 1j, "Complex"),
        (sparse.csr_array(X + 1j), "Complex"),
        (FRAME + 1j, "Complex|complex"),
        (FRAME.assign(c="text"), "Column 'c' of X is not numeric"),
        (FRAME.assign(c=pd.Timestamp("2020")), "Column 'c' of X is not numeric"),
        (FRAME.iloc[:0], "0 sample"),
        (sparse.csr_array((0, 12)), "0 x 12"),
    ],
)
def test_what_is_not_a_real_matrix_is_an_error(name, given, message):
    with pytest.raises(ValueError, match=message):
        make(name).fit(given)


@each_estimator
def test_a_frame_gives_labelled_results(name):
    model, new = make(name).fit(FRAME), FRAME.iloc[[5, 2]].rename(index=str.upper)
    assert list(model.feature_names_in_) == list(FRAME.columns)
    results = [model.impute(new), model.outlier_probability(new), *model.predict_interval(new)]
    for result in [*results, *model.reconstruct(new, return_std=True)]:
        assert result.index.equals(new.index)
        assert result.columns.equals(new.columns)
    assert not hasattr(model.fit(X), "feature_names_in_")


@each_continuous_batch_estimator
def test_the_training_rows_keep_their_labels(name):
    clean = make(name).fit(FRAME).reconstruct()
    pd.testing.assert_frame_equal(clean, FRAME, check_exact=False, atol=5 * NOISE)


@each_estimator
@pytest.mark.parametrize("labels", [list("abcdefghijkl"), list(range(100, 112))])
def test_reordered_or_renamed_columns_are_an_error_that_names_them(name, labels):
    frame = FRAME.set_axis(labels, axis=1)
    model = make(name).fit(frame)
    methods = ["transform", "reconstruct", "impute", "outlier_probability", "score", "partial_fit"]
    for method in (getattr(model, method) for method in methods if hasattr(model, method)):
        with pytest.raises(ValueError, match=f"{labels[1]!r} where {labels[0]!r} was"):
            method(frame[[labels[1], labels[0], *labels[2:]]])
        with pytest.raises(ValueError, match=f"(?s)unseen.*'new'.*missing: {labels[3]!r}"):
            method(frame.rename(columns={labels[3]: "new"}))
        with pytest.raises(ValueError, match=r"11 features.*expecting 12"):
            method(X[:, :11])


def test_a_row_that_is_an_image_is_scored_the_same_in_any_company():
    rough = X + 5 * np.isnan(with_missing(X, 0.03, seed=5))
    model = RobustMF(outlier_grid=(3, 4), random_state=0).fit(rough)
    for method in model.transform, model.outlier_probability:
        alone = np.vstack([method(row[None]) for row in rough])
        np.testing.assert_allclose(alone, method(rough), rtol=1e-7, atol=1e-9)
