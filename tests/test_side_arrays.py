"""Cells with known deviations, and censored ones."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from estimators import FAMILIES
from scale import assert_same_fit, chunked
from scipy import integrate, sparse, stats
from sklearn.model_selection import cross_val_score

import bayesmf
from bayesmf import BayesianNMF, BayesMFWarning, IncrementalNMF, RobustMF

both_kinds = pytest.mark.parametrize("kind", [RobustMF, BayesianNMF])


def planted(rows=150, columns=30, rank=3, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.exponential(size=(rows, rank)) @ rng.exponential(size=(rank, columns))
    std = 0.02 * 50 ** rng.random(truth.shape)
    return truth, std, rng.normal(size=truth.shape), rng


TRUTH, STD, NORMAL, _ = planted()
X = TRUTH + STD * NORMAL
EVEN = TRUTH + 0.2 * NORMAL
LOW = np.quantile(EVEN, 0.25)


def error(values, truth=TRUTH):
    return np.sqrt(np.mean((np.asarray(values) - truth) ** 2))


def weighted_least_squares(X, weights, rank=3):
    V = np.linalg.svd(TRUTH)[2][:rank].T
    for _ in range(60):
        for _ in range(2):
            gram = np.einsum("ij,jk,jl->ikl", weights, V, V)
            U, V = V, np.linalg.solve(gram, ((weights * X) @ V)[..., None])[..., 0]
            X, weights = X.T, weights.T
    return U @ V.T


@both_kinds
@pytest.mark.parametrize("noise", FAMILIES)
def test_deviations_give_the_error_of_weighted_least_squares(kind, noise):
    hole = np.random.default_rng(1).random(X.shape) < 0.1
    model = kind(noise=noise, random_state=0).fit(np.where(hole, np.nan, X), std=STD)
    assert model.n_components_ == 3
    assert error(model.reconstruct()) < 1.2 * error(weighted_least_squares(X, ~hole / STD**2))
    assert model.noise_.std == pytest.approx(1, rel=0.2)


def test_outliers_and_intervals_are_in_each_cells_own_units():
    rng = np.random.default_rng(2)
    wild = rng.random(X.shape) < 0.03
    data = X + 12 * STD * wild
    model = RobustMF(random_state=0).fit(data, std=STD)
    found = model.outlier_probability(data, std=STD) > 0.5
    assert np.mean(found[wild]) > 0.9
    assert np.mean(found[~wild]) < 0.005
    lower, upper = model.predict_interval(data, 0.8, std=STD)
    again = TRUTH + STD * rng.normal(size=X.shape)
    for part in STD < 0.1, STD > 0.5:
        assert 0.75 < np.mean(((lower < again) & (again < upper))[part]) < 0.9


@both_kinds
def test_a_common_factor_in_std_moves_only_the_noise(kind):
    one, other = (kind(random_state=0).fit(X, std=f * STD) for f in (1, 1000))
    np.testing.assert_allclose(other.reconstruct(), one.reconstruct(), atol=1e-7)
    assert other.noise_.std == pytest.approx(one.noise_.std / 1000)
    assert other.lower_bound_ == pytest.approx(one.lower_bound_)
    assert np.all(other.noise_.feature_scales == 1)


def test_an_infinite_std_is_a_hole():
    hole = NORMAL > 1.5
    model = RobustMF(random_state=0).fit(X + 99 * hole, std=np.where(hole, np.inf, STD))
    holed = np.where(hole, np.nan, X), np.where(hole, np.nan, STD)
    assert_same_fit(model, RobustMF(random_state=0).fit(holed[0], std=holed[1]))
    assert model.n_missing_ == hole.sum()


@pytest.mark.parametrize("noise", ["gaussian", "asymmetric_laplace"])
def test_a_censored_cell_scores_the_mass_beyond_its_limit(noise):
    """With no factor, a row's bound is its cells' log likelihood."""
    data = np.random.default_rng(0).gumbel(size=(400, 4))
    model = RobustMF(0, noise=noise, scale="global", n_noise_components=2).fit(data)
    for limit in -3.0, -0.2, 0.4, 4.0:
        for side, ends in (-1, (-80, limit)), (1, (limit, 80)):
            mass = integrate.quad(model.noise_.pdf, *ends, points=[np.clip(0, *ends)])[0]
            score = model.score(np.full((1, 4), limit), censored=side)
            assert score == pytest.approx(np.log(mass), abs=1e-5)


def test_censored_offsets_are_those_of_a_tobit_model():
    data = np.random.default_rng(0).normal(-3, 2, size=(4000, 1))  # so 0 is no bound
    model = RobustMF(
        0, center="features", noise="gaussian", detection_limits=(-2.5, None), tol=1e-10
    )
    filled = model.fit(data).impute(data)
    mean, deviation = stats.norm.fit(
        stats.CensoredData.left_censored(data.clip(-2.5)[:, 0], data[:, 0] <= -2.5)
    )
    assert model.feature_offsets_[0] == pytest.approx(mean, abs=0.01)
    assert model.noise_.std == pytest.approx(deviation, abs=0.01)
    expected = stats.truncnorm.mean(-np.inf, (-2.5 - mean) / deviation, mean, deviation)
    np.testing.assert_allclose(filled[data <= -2.5], expected, atol=0.02)


@both_kinds
@pytest.mark.parametrize("noise", FAMILIES)
def test_cells_below_a_limit_are_recovered_and_stay_below(kind, noise):
    below, data = EVEN <= LOW, EVEN.clip(LOW)
    model = kind(noise=noise, detection_limits=(LOW, None), random_state=0).fit(data)
    whole = kind(noise=noise, random_state=0).fit(EVEN)
    assert model.n_components_ == 3
    assert error(model.reconstruct()) < 1.5 * error(whole.reconstruct())
    filled, (lower, upper) = model.impute(data), model.predict_interval(data)
    assert np.all(filled[below] <= LOW)
    assert np.all(upper[below] <= LOW)
    assert np.mean(((lower < EVEN) & (upper > EVEN))[below]) > 0.88
    np.testing.assert_array_equal(filled[~below], data[~below])


def test_limits_are_the_same_as_marks_whatever_lies_beyond_them():
    high = np.quantile(X, 0.9, axis=0)
    marks = (high <= X) * 1 - (X <= 0.5)
    marked = RobustMF(random_state=0).fit(X.clip(0.5, high), std=STD, censored=marks)
    limited = RobustMF(detection_limits=(0.5, high), random_state=0).fit(X, std=STD)
    assert_same_fit(limited, marked)


@pytest.mark.parametrize("own_thresholds", [False, True])
def test_cells_that_went_missing_when_low_are_filled_low(own_thresholds):
    rng = np.random.default_rng(0)
    data = 20 + rng.normal(size=60) + rng.normal(size=(80, 2)) @ rng.normal(size=(2, 60)) / 3
    data += rng.normal(0, 0.5, data.shape)
    data[:, 0] -= 9 * (not own_thresholds)
    threshold = np.quantile(data, 0.2, axis=0 if own_thresholds else None)
    lost = data + rng.normal(0, 0.2, data.shape) < threshold
    holed = np.where(lost, np.nan, data)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BayesMFWarning)
        low, plain = (RobustMF(missingness=m, random_state=0).fit(holed) for m in ("low", "random"))
    lost[:, 0] = False
    errors = [(model.impute(holed) - data)[lost] for model in (low, plain)]
    assert abs(errors[0].mean()) < 0.12 < 0.5 < errors[1].mean()
    assert low.n_missing_ == np.isnan(holed).sum()
    assert np.isnan(low.outlier_probability(holed)[lost]).all()
    if not own_thresholds:
        assert 10 < low.impute(holed)[:, 0].max() < threshold


@both_kinds
def test_a_wholly_censored_column_warns_and_is_finite(kind):
    low = np.where(np.arange(30) == 4, 99.0, np.nan)
    with pytest.warns(BayesMFWarning, match="1 column.* wholly censored"):
        model = kind(detection_limits=(low, None), random_state=0).fit(EVEN)
    assert np.all(model.impute(EVEN)[:, 4] <= 99)
    assert error(model.reconstruct()[:, 5:], TRUTH[:, 5:]) < 0.1


@both_kinds
@pytest.mark.parametrize("where", ["disk", "dask", "sparse", "long", "labels"])
def test_side_arrays_follow_the_matrix_wherever_it_is(kind, where, tmp_path, monkeypatch):
    data, std = X.clip(0), STD
    marks = -1 * (data == 0)
    options = {"detection_limits": (None, 9.0), "random_state": 0, "noise": "gaussian_mixture"}
    if where == "long":
        data, options["unstored"] = np.where(NORMAL > 1, np.nan, data + 1), "missing"
    expected = kind(**options).fit(data, std=std, censored=marks)
    scores = expected.transform(data, std=std, censored=marks)
    if where == "disk":
        monkeypatch.setattr("bayesmf._sources.disk._MOST_ROWS", 64)
        np.save(tmp_path / "x.npy", data)
        data = np.load(tmp_path / "x.npy", mmap_mode="r")
    elif where == "dask":
        data, std = chunked(data, 70), chunked(std, 40, 7)
    elif where == "labels":
        names = {"index": [f"s{i}" for i in range(150)], "columns": [f"f{j}" for j in range(30)]}
        data, std = pd.DataFrame(data, **names), pd.DataFrame(std, **names).iloc[::-1, ::-1]
    else:
        data = sparse.csr_array(np.nan_to_num(data))
    model = kind(**options).fit(data, std=std, censored=marks)
    assert_same_fit(model, expected)
    np.testing.assert_allclose(model.transform(data, std=std, censored=marks), scores, atol=1e-6)


def test_a_saved_model_keeps_its_limits_and_its_curve(tmp_path):
    frame = pd.DataFrame(np.where(X < 0.7, np.nan, X)).add_prefix("f")
    limits = (None, pd.Series(8.0 + np.arange(30), frame.columns)[::-1])
    model = RobustMF(detection_limits=limits, missingness="low", random_state=0).fit(frame, std=STD)
    model.save(tmp_path / "model.npz")
    loaded = bayesmf.load(tmp_path / "model.npz")
    assert loaded.detection_limits == (None, list(8.0 + np.arange(30)))
    for other in loaded, pickle.loads(pickle.dumps(model)):
        pd.testing.assert_frame_equal(other.impute(frame, std=STD), model.impute(frame, std=STD))


def test_a_checkpoint_of_other_deviations_is_refused(tmp_path):
    model = RobustMF(checkpoint=tmp_path / "state", random_state=0).fit(X, std=STD)
    with pytest.raises(ValueError, match="other data"):
        model.fit(X, std=STD[::-1])


def test_std_goes_through_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        model = RobustMF(3, random_state=0).set_fit_request(std=True).set_score_request(std=True)
        scores = cross_val_score(model, X, params={"std": STD}, cv=2, error_score="raise")
    assert scores.min() > cross_val_score(RobustMF(3, random_state=0), X, cv=2).max() + 0.3


def with_cell(values, value):
    values = np.array(values, float)
    values[7, 2] = value
    return values


@pytest.mark.parametrize(
    ("options", "sides", "message"),
    [
        ({}, {"std": with_cell(STD, 0)}, "std is 0 at row 7, column 2"),
        ({}, {"std": with_cell(STD, -1)}, "std is -1 at row 7, column 2"),
        ({}, {"std": with_cell(STD, np.nan)}, "std is nan at row 7, column 2"),
        ({}, {"std": STD.T}, r"shape \(30, 150\)"),
        ({}, {"std": "high"}, "real numbers"),
        ({}, {"censored": X < 1}, "booleans"),
        ({}, {"censored": with_cell(0 * X, 2)}, "censored is 2 at row 7, column 2"),
        ({"detection_limits": (2, 1)}, {}, "cross in column 0"),
        ({"detection_limits": 0.1}, {}, "pair"),
        ({"detection_limits": ([1, 2], None)}, {}, "2 values, but X has 30"),
        ({"missingness": "high"}, {}, "'random', 'low'"),
    ],
)
def test_bad_side_data_are_refused_with_their_place(options, sides, message):
    with pytest.raises(ValueError, match=message):
        RobustMF(**options).fit(X, **sides)


def test_new_rows_need_what_the_fit_had():
    with pytest.raises(ValueError, match="fitted with std"):
        RobustMF(3).fit(X, std=STD).transform(X)
    with pytest.raises(ValueError, match="fitted without std"):
        RobustMF(3).fit(X).transform(X, std=STD)
    with pytest.raises(ValueError, match="cannot take std"):
        IncrementalNMF(3).fit(X).transform(X, std=STD)


NAMED = pd.DataFrame(EVEN[:60, :6], columns=[*"abcdef"]).rename("row {}".format)


@pytest.mark.parametrize("limits", [{"c": 2.0}, {"e": 1.0, "b": 2.0}], ids=str)
def test_limits_for_some_columns_leave_the_others_alone(limits, tmp_path):
    model = RobustMF(detection_limits=(pd.Series(limits), None), random_state=0).fit(NAMED)
    model.save(tmp_path / "model")
    expected = NAMED.le(pd.Series(limits).reindex(NAMED.columns))
    for each in model, bayesmf.load(tmp_path / "model").fit(NAMED):
        pd.testing.assert_frame_equal(each.impute(NAMED) != NAMED, expected)


@pytest.mark.parametrize("data", [NAMED, NAMED.to_numpy()], ids=["misspelt", "no names"])
def test_a_limit_for_a_column_that_is_not_there_is_refused(data):
    with pytest.raises(ValueError, match="a value for 'C' alone"):
        RobustMF(detection_limits=(pd.Series({"C": 2.0}), None)).fit(data)


@pytest.mark.parametrize(
    "std", [pd.Series({"c": 0.2}), NAMED[["c"]].abs(), NAMED.loc[["row 3"]].abs()], ids=range(3)
)
def test_side_data_for_one_named_row_or_column_is_not_spread_over_all(std):
    with pytest.raises(ValueError, match=r"std (has a value for 'c' alone|is matched)"):
        RobustMF().fit(NAMED, std=std)


def test_a_score_is_not_given_without_the_marks_that_the_fit_had(tmp_path):
    clipped, marks = np.maximum(EVEN, 1), -1.0 * (EVEN < 1)
    model = RobustMF(3, noise="gaussian", random_state=0).fit(clipped, censored=marks)
    model.save(tmp_path / "model")
    for each in model, bayesmf.load(tmp_path / "model"):
        with pytest.raises(ValueError, match="censored=0"):
            each.score(clipped)
        assert each.score(clipped, censored=marks) > each.score(clipped, censored=0)


def test_one_very_precise_cell_costs_no_factor():
    rng = np.random.default_rng(0)
    truth = rng.exponential(size=(150, 3)) @ rng.random((3, 20))
    for column in range(3):
        std = 0.05 + 0.1 * truth
        std[3, column] = 1e-5
        assert RobustMF(random_state=0).fit(rng.normal(truth, std), std=std).n_components_ == 3
