"""Known components and covariates."""

import numpy as np
import pandas as pd
import pytest
from estimators import FAMILIES
from scale import assert_same_fit, chunked
from scipy.optimize import nnls

import bayesmf
from bayesmf import BayesianNMF, RobustMF

both_kinds = pytest.mark.parametrize("kind", [RobustMF, BayesianNMF])


def mixtures(seed=0, signed=False):
    rng = np.random.default_rng(seed)
    U, V = (
        rng.normal(size=shape)
        if signed
        else rng.exponential(size=shape) * (rng.random(shape) < 0.6)
        for shape in ((150, 5), (5, 40))
    )
    return U @ V + rng.normal(0, 0.1, (150, 40)), U, V


def batches(seed=0):
    rng = np.random.default_rng(seed)
    Z = pd.DataFrame({"batch": rng.choice(list("abc"), 180), "age": rng.normal(50, 10, 180)})
    effects = rng.normal(size=(4, 30)) * [[2], [2], [2], [0.1]]
    design = np.column_stack([pd.get_dummies(Z.batch), Z.age])
    low_rank = rng.normal(size=(180, 3)) @ rng.normal(size=(3, 30))
    return low_rank + design @ effects + rng.normal(0, 0.3, (180, 30)), Z, effects


@both_kinds
@pytest.mark.parametrize("noise", FAMILIES)
def test_known_components_lead_unchanged_in_any_units(kind, noise):
    X, U, V = mixtures()
    X[::7, ::3] = np.nan
    units = np.array([1e-6, 1, 3e5])
    known = V[:3] * units[:, None]
    model = kind(noise=noise, scale="features", known_components=known, random_state=0).fit(X)
    assert model.n_components_ == 5
    np.testing.assert_array_equal(model.components_[:3], known)
    assert not model.components_std_[:3].any()
    assert np.sqrt(np.mean((model.scores_[:, :3] * units - U[:, :3]) ** 2)) < 0.3
    np.testing.assert_allclose(model.scores_ @ model.components_, model.reconstruct(), atol=1e-9)
    np.testing.assert_allclose(
        model.transform(X)[:, :3] * units, model.scores_[:, :3] * units, atol=0.08
    )


@both_kinds
def test_intervals_of_known_scores_allow_for_the_learned_components(kind):
    covered = []
    for seed in range(12):
        X, U, V = mixtures(seed, signed=kind is RobustMF)
        model = kind(known_components=V[:3], random_state=0).fit(X)
        scores, std = model.transform(X, return_std=True)
        covered.append(np.abs(scores - U)[:, :3] < 1.96 * std[:, :3])
    assert 0.91 < np.mean(covered) < 0.99


def test_one_sample_is_refitted_with_more_components_than_rows():
    X, _, V = mixtures()
    model = BayesianNMF(5, known_components=V, inference="map", tol=1e-12).fit(X[:1])
    np.testing.assert_allclose(model.scores_[0], nnls(V.T, X[0])[0], atol=1e-4)
    assert BayesianNMF(known_components=V).fit(X[:1]).n_components_ == 5


@both_kinds
def test_names_are_matched_and_reach_every_output(kind, tmp_path):
    X, _, V = mixtures()
    frame = pd.DataFrame(X).add_prefix("f")
    known = pd.DataFrame(V[:2], ["soot", "salt"], frame.columns)
    model = kind(max_components=3, known_components=known.iloc[:, ::-1], random_state=0).fit(frame)
    model.save(tmp_path / "model.npz")
    for own in model, bayesmf.load(tmp_path / "model.npz"):
        np.testing.assert_array_equal(own.components_[:2], V[:2])
        assert own.component_names_[:3] == ["soot", "salt", "component_3"]
        assert list(own.set_output(transform="pandas").transform(frame))[:2] == ["soot", "salt"]
    pd.testing.assert_frame_equal(own.known_components, known)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known_components": -np.ones((1, 40))}, "-1 at row 0, column 0.*negative"),
        ({"known_components": np.ones((2, 39))}, "39 columns, but X has 40"),
        ({"known_components": np.zeros(40)}, "all zeros"),
        ({"known_components": np.full(40, np.nan)}, "nan at row 0"),
        ({"known_components": np.eye(3, 40), "n_components": 2}, "counts the 3 known"),
        ({"known_components": np.eye(3, 40), "n_components": 44}, "at most 43"),
        ({"known_components": np.eye(3, 40), "prior_mean": 1.0}, "priors"),
    ],
)
def test_bad_known_components_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        BayesianNMF(**options).fit(mixtures()[0])


@pytest.mark.parametrize("center", [None, "features", "both"])
def test_batch_and_age_do_not_become_factors(center):
    covered = []
    for seed in range(10):
        X, Z, effects = batches(seed)
        model = RobustMF(center=center, random_state=0).fit(X, covariates=Z)
        assert model.n_components_ == 3
        correlations = np.corrcoef(model.scores_.T, [Z.batch == "a", Z.batch == "b", Z.age])
        assert np.abs(correlations[:3, 3:]).max() < 1e-4
        truth = np.vstack([effects[1:3] - effects[0], effects[3]]) if center else effects
        covered.append(
            np.abs(model.covariate_effects_ - truth) < 1.96 * model.covariate_effects_std_
        )
    assert model.covariate_names_ == ["batch=a", "batch=b", "batch=c", "age"][bool(center) :]
    assert 0.9 < np.mean(covered) < 0.99


def test_effects_without_factors_are_those_of_a_regression():
    X, Z, _ = batches()
    design = np.column_stack([pd.get_dummies(Z.batch), Z.age]).astype(float)
    model = RobustMF(0, noise="gaussian", scale="global").fit(X, covariates=design)
    expected = np.linalg.lstsq(design, X, rcond=None)[0]
    assert np.all(np.abs(model.covariate_effects_ - expected) < 1.5 * model.covariate_effects_std_)
    np.testing.assert_allclose(model.reconstruct(), design @ model.covariate_effects_, atol=1e-9)


@pytest.mark.parametrize("noise", FAMILIES)
def test_covariates_reach_dask_new_rows_and_the_model_file(noise, tmp_path):
    X, Z, _ = batches()
    X[::5, ::4] = np.nan
    options = {"noise": noise, "known_components": np.ones(30), "random_state": 0}
    model = RobustMF(**options).fit(X, covariates=Z)
    assert_same_fit(RobustMF(**options).fit(chunked(X, 50), covariates=Z), model)
    model.save(tmp_path / "model.npz")
    one_batch = (Z.batch == "c").to_numpy()
    new = bayesmf.load(tmp_path / "model.npz").reconstruct(
        X[one_batch], covariates=Z[one_batch].iloc[:, ::-1]
    )
    np.testing.assert_allclose(new, model.reconstruct()[one_batch], atol=0.15)


def test_anndata_gives_covariates_by_name(tmp_path):
    anndata = pytest.importorskip("anndata")
    X, Z, _ = batches()
    adata = anndata.AnnData(X, obs=Z.set_index(Z.index.astype(str)), layers={"sd": 0 * X + 0.3})
    model = RobustMF(detection_limits=(None, 15), random_state=0)
    bayesmf.fit_anndata(adata, model, std="sd", covariates=["batch", "age"])
    np.testing.assert_array_equal(adata.varm["bayesmf_effects"]["age"], model.covariate_effects_[3])
    assert model.noise_.std == pytest.approx(1, rel=0.1)


def test_bad_covariates_are_refused():
    X, Z, _ = batches()
    for covariates, message in (
        (Z.assign(months=12 * Z.age), "collinear.*'months'"),
        (Z.assign(age=Z.age.where(Z.index != 4)), "'age' is missing at row 4"),
        (Z.iloc[:-1].to_numpy(), "179 rows, but X has 180"),
    ):
        with pytest.raises(ValueError, match=message):
            RobustMF().fit(X, covariates=covariates)
    with pytest.raises(ValueError, match="Use RobustMF"):
        BayesianNMF().fit(X, covariates=Z)
    model = RobustMF(3).fit(X, covariates=Z)
    with pytest.raises(ValueError, match="fitted with covariates"):
        model.transform(X)
    with pytest.raises(ValueError, match="level 'd' at row 0"):
        model.transform(X, covariates=Z.assign(batch="d"))
