"""Missing cells and sparse matrices, for every estimator."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from estimators import (
    NOISE,
    assert_finite,
    assert_same,
    each_continuous_variant,
    each_estimator,
    each_variant,
    make,
    no_stray_warnings,
    outputs,
    planted,
    rms,
    variants_but,
    with_missing,
)
from scipy import sparse

pytestmark = no_stray_warnings
X, TRUTH = planted()
INCOMPLETE = with_missing(X)
MISSING = np.isnan(INCOMPLETE)


def objects(marker):
    return np.where(MISSING, marker, X.astype(object))


SPELLINGS = {
    "mask": lambda: np.ma.array(X, mask=MISSING),
    "mask over infinity": lambda: np.ma.array(np.where(MISSING, np.inf, X), mask=MISSING),
    "mask over text": lambda: np.ma.array(objects("n/a"), mask=MISSING),
    "list of masked rows": lambda: list(np.ma.array(X, mask=MISSING)),
    "None in an array": lambda: objects(None),
    "None in lists": lambda: objects(None).tolist(),
    "None in a frame": lambda: pd.DataFrame(objects(None)),
    "NA in an array": lambda: objects(np.array(pd.NA)),
    "NA in a frame": lambda: pd.DataFrame(objects(np.array(pd.NA))),
    "nullable frame": lambda: pd.DataFrame(INCOMPLETE).astype("Float64"),
    "sparse frame": lambda: pd.DataFrame(INCOMPLETE).astype(pd.SparseDtype(float, np.nan)),
}


@each_estimator
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_missing_value_gives_the_same_fit(name, spelling):
    given = SPELLINGS[spelling]()
    model = make(name).fit(given)
    assert model.n_missing_ == MISSING.sum()
    assert_same(outputs(model, given), outputs(make(name).fit(INCOMPLETE), INCOMPLETE))


@each_estimator
@pytest.mark.parametrize("dtype", ["int8", "int32", "bool", "float16", "float32"])
def test_a_mask_works_over_any_dtype(name, dtype):
    cells = (3 * X).astype(dtype)
    masked = np.ma.array(cells, mask=MISSING)
    plain = np.where(MISSING, np.nan, cells.astype("float32" if dtype == "float32" else float))
    found, expected = make(name).fit(masked).impute(masked), make(name).fit(plain).impute(plain)
    np.testing.assert_array_equal(found, expected, strict=True)


@each_continuous_variant
def test_impute_fills_the_missing_values_and_leaves_the_rest(name):
    given = INCOMPLETE.copy()
    filled = make(name).fit(given).impute(given)
    np.testing.assert_array_equal(given, INCOMPLETE)
    np.testing.assert_array_equal(filled[~MISSING], X[~MISSING])
    assert rms((filled - TRUTH)[MISSING]) < 2 * NOISE


def messages_of(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = action()
    return result, [str(warning.message) for warning in caught if "missing" in str(warning.message)]


@variants_but("counts", "nmf-map")
def test_an_empty_row_or_column_gets_the_prior_and_one_warning(name):
    given = X.copy()
    given[5] = given[:, 2] = np.nan
    model, messages = messages_of(lambda: make(name).fit(given))
    assert len(messages) == 1
    assert "1 row(s) and 1 column(s)" in messages[0]
    assert_finite(model, given)
    std = model.reconstruct(given, return_std=True)[1]
    assert min(std[5].mean(), std[:, 2].mean()) > 5 * np.median(std)


@variants_but("counts", "nmf-map")
def test_an_empty_new_row_gets_the_prior_and_one_warning(name):
    model, given = make(name).fit(X), X.copy()
    given[5] = np.nan
    (_, std), messages = messages_of(lambda: model.transform(given, return_std=True))
    assert len(messages) == 1
    assert (std[5] > 5 * np.median(std, axis=0)).all()
    np.testing.assert_allclose(model.transform(given[5:6], return_std=True)[1][0], std[5])


@each_estimator
def test_fit_transform_warns_of_an_empty_row_once(name):
    given = X.copy()
    given[5] = np.nan
    assert len(messages_of(lambda: make(name).fit_transform(given))[1]) == 1


@each_estimator
def test_a_matrix_of_missing_values_is_an_error(name):
    for empty in np.full_like(X, np.nan), sparse.csr_array(X.shape):
        with pytest.raises(ValueError, match="Every cell of X is missing"):
            make(name, unstored="missing").fit(empty)
        with pytest.raises(ValueError, match="Every cell of X is missing"):
            make(name, unstored="missing").fit(X).score(empty)


def stored(cells, keep):
    return sparse.coo_array((cells[keep], np.nonzero(keep)), shape=cells.shape).tocsr()


def untidy(matrix, index_type):
    """Return the same CSR matrix with each entry split in halves, and each row's order reversed."""
    ends = zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True)
    order = np.concatenate([np.arange(first, last)[::-1].repeat(2) for first, last in ends])
    result = sparse.csr_array(
        (matrix.data[order] / 2, matrix.indices[order], 2 * matrix.indptr), shape=matrix.shape
    )
    result.indices = result.indices.astype(index_type)
    result.indptr = result.indptr.astype(index_type)
    return result


@each_variant
@pytest.mark.parametrize("unstored", ["zero", "missing"])
@pytest.mark.parametrize("stored_nan", [False, True])
def test_a_sparse_matrix_gives_the_dense_fit(name, unstored, stored_nan):
    cells = (with_missing(X, 0.05, seed=2) if stored_nan else X).copy()
    cells[0, 0] = 0
    keep = ~MISSING if unstored == "missing" else TRUTH > 0.4
    keep[0, 0] = True
    matrix = stored(cells, keep)
    dense = np.where(keep, cells, np.nan if unstored == "missing" else 0)
    model, expected = make(name, unstored=unstored).fit(matrix), make(name).fit(dense)
    assert model.n_missing_ == expected.n_missing_
    assert_same(outputs(model, matrix), outputs(expected, dense), 1e-5)


LAYOUTS = {
    "duplicates, unsorted": lambda matrix: untidy(matrix, np.int32),
    "64-bit indices": lambda matrix: untidy(matrix, np.int64),
    "coo with duplicates": lambda matrix: untidy(matrix, np.int32).tocoo(),
    "csr_matrix": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "lil": sparse.lil_array,
    "dok": sparse.dok_array,
}


@each_estimator
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_of_a_sparse_matrix_does_not_matter_and_is_not_changed(name, layout):
    tidy = stored(X, ~MISSING)
    given = LAYOUTS[layout](tidy)
    before = copy.deepcopy(given)
    model = make(name, unstored="missing")
    assert_same(outputs(model.fit(given), given), outputs(model.fit(tidy), tidy))
    for part in "data", "indices", "indptr", "row", "col":
        if isinstance(getattr(before, part, None), np.ndarray):
            np.testing.assert_array_equal(getattr(given, part), getattr(before, part), strict=True)


@each_estimator
def test_a_sparse_frame_gives_the_dense_fit(name):
    counts = pd.DataFrame(np.round(X).clip(0))
    given = counts.astype(pd.SparseDtype(float, 0))
    assert_same(
        outputs(make(name).fit(given), given), outputs(make(name).fit(counts), counts), 1e-5
    )


@each_estimator
def test_duplicates_of_a_small_integer_type_do_not_overflow(name):
    ones = np.ones(300, np.uint8)
    matrix = sparse.coo_array((ones, (ones, ones)), shape=X.shape)
    assert make(name).fit(X).impute(matrix)[1, 1] == 300


@each_estimator
def test_a_sparse_matrix_with_nothing_stored_is_zeros(name):
    empty = sparse.csr_array(X.shape)
    np.testing.assert_allclose(make(name).fit(empty).reconstruct(empty), 0, atol=1e-6)
