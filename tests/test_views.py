"""Several views, and sparse loadings, against planted truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayesmf
from bayesmf import RobustMF

PATTERN = np.array([[1, 1, 1], [1, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], dtype=bool)
VIEW = np.repeat([0, 1, 2], [60, 40, 20])
LABELS = np.array(["rna", "protein", "lipid"])[VIEW]


def fitted(X, **options):
    return RobustMF(**{"center": "features", "random_state": 0, **options}).fit(X)


def planted(seed=0, rows=120, zeros=0.0):
    """Return noisy cells, their low-rank part and its loadings."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(5, len(VIEW))) * PATTERN[:, VIEW]
    loadings *= rng.random(loadings.shape) >= zeros
    truth = rng.normal(size=(rows, 5)) @ loadings + rng.normal(3, 1, len(VIEW))
    return truth + 0.5 * rng.normal(size=truth.shape), truth, loadings


def tables(X):
    frame = pd.DataFrame(X, index=[f"s{i}" for i in range(len(X))])
    return {name: frame.loc[:, name == LABELS].add_prefix("f") for name in dict.fromkeys(LABELS)}


def has_pattern(model):
    found = (model.explained_variance_by_view_ > 0.01).to_numpy()
    return sorted(found.tolist()) == sorted(PATTERN.tolist())


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("noise", ["auto", "gaussian_mixture", "alamf", "asymmetric_laplace"])
def test_the_pattern_is_found_despite_outliers_and_missing_views(noise, is_sparse):
    X, truth, _ = planted()
    rng = np.random.default_rng(1)
    X += (rng.random(X.shape) < 0.05) * rng.uniform(-20, 20, X.shape)
    X[(rng.random((len(X), 3)) < 0.15)[:, VIEW]] = np.nan
    model = fitted(X, views=LABELS, noise=noise, sparse=is_sparse)
    assert has_pattern(model)
    assert list(model.explained_variance_by_view_) == ["rna", "protein", "lipid"]
    assert rms((model.reconstruct(X) - truth)[np.isfinite(X)]) < 0.3


def test_the_shares_are_those_of_the_standardised_columns():
    X = planted()[0] * np.geomspace(1e-3, 1e3, len(VIEW))
    model = fitted(X, views=LABELS)
    parts = model.scores_.var(axis=0)[:, None] * model.components_**2 / X.var(axis=0)
    expected = np.transpose([parts[:, view == VIEW].mean(axis=1) for view in range(3)])
    np.testing.assert_allclose(model.explained_variance_by_view_, expected, atol=0.03)


@pytest.mark.parametrize("options", [{"center": None}, {"center": "both"}, {"scale": "global"}])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_other_offsets_and_scales(options, is_sparse):
    X, truth, _ = planted(zeros=0.5)
    model = fitted(X, views=LABELS, sparse=is_sparse, **options)
    assert rms(model.reconstruct() - truth) < 0.2
    np.testing.assert_allclose(model.transform(X), model.scores_, atol=0.05)


@pytest.mark.parametrize("rank", ["auto", 4])
def test_a_large_view_does_not_drown_a_small_one(rank):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(60, 4))
    large = scores[:, :3] @ rng.normal(size=(3, 4000)) + rng.normal(size=(60, 4000))
    small = scores[:, 2:] @ rng.normal(0, 0.7, (2, 20)) + rng.normal(size=(60, 20))
    model = fitted({"large": large, "small": small}, n_components=rank)
    assert model.n_components_ == 4
    assert np.abs(np.corrcoef(scores[:, 3], model.scores_.T)[0, 1:]).max() > 0.85


def test_rare_binary_columns_do_not_spoil_the_other_fills():
    X, truth, _ = planted()
    rng = np.random.default_rng(2)
    hidden = (rng.random((len(X), 3)) < 0.2)[:, VIEW]
    views = tables(np.where(hidden, np.nan, X))
    carriers = np.eye(len(X))[:, rng.choice(12, 80)]  # each has one carrier, among a few samples
    alone, both = (
        fitted(own).reconstruct().to_numpy()[:, : len(VIEW)]
        for own in (views, views | {"mutations": pd.DataFrame(carriers, views["rna"].index)})
    )
    assert rms((both - truth)[hidden]) < 1.05 * rms((alone - truth)[hidden])


def test_a_sample_that_lacks_a_view_does_not_take_over_a_component():
    rng = np.random.default_rng(1)
    scores = rng.normal(size=(80, 3))
    full, partial = scores[:, :2] @ rng.normal(size=(2, 200)), scores @ rng.normal(size=(3, 100))
    full[0] += 2 * rng.normal(size=200)  # a pattern of its own, and no values in the other view
    X = np.hstack([full, partial]) + rng.normal(size=(80, 300))
    X[:10, 200:] = np.nan
    model = fitted(X, views=np.repeat([0, 1], [200, 100]), n_components=3, noise="gaussian")
    assert rms(model.reconstruct()[0, 200:]) < rms(partial)


def test_intervals_cover_a_view_that_is_missing():
    X = planted(rows=300)[0]
    hidden = (np.random.default_rng(1).random((len(X), 3)) < 0.2)[:, VIEW]
    train = np.where(hidden, np.nan, X)
    lower, upper = fitted(train, views=LABELS).predict_interval(train, level=0.9)
    assert 0.85 < ((lower < X) & (upper > X))[hidden].mean() < 0.95  # it rests on few rows


@pytest.mark.parametrize("last_call", range(1, 30, 4))
def test_a_fit_can_be_stopped_in_its_start(last_call):
    X, calls = planted()[0], iter(range(1, 1000))
    model = RobustMF(center="features", views=LABELS, sparse=True, noise="gaussian", random_state=0)
    model.fit(X, callback=lambda _: next(calls) >= last_call)
    assert model.n_components_ <= 24  # as many as any start takes
    assert np.isfinite(model.transform(X)).all()


def test_deviations_can_be_a_mapping_too():
    X = planted()[0]
    std = np.random.default_rng(0).uniform(0.3, 0.8, X.shape)
    given = {name: frame.iloc[::-1] for name, frame in reversed(tables(std).items())}
    model = RobustMF(center="features", noise="gaussian", random_state=0)
    found = model.fit(tables(X), std=given).components_
    expected = model.set_params(views=LABELS).fit(X, std=std).components_
    np.testing.assert_array_equal(found, expected)


def test_tables_are_joined_by_label():
    import anndata

    X = planted()[0]
    views = tables(X)
    views["protein"] = views["protein"].iloc[:19:-1]
    views["lipid"] = anndata.AnnData(views["lipid"].iloc[:100])
    views["lipid"].X = sparse.csr_matrix(views["lipid"].X)
    X[:20, VIEW == 1] = X[100:, VIEW == 2] = np.nan
    model = fitted(views)
    np.testing.assert_array_equal(model.components_, fitted(X, views=LABELS).components_)
    assert model.n_samples_by_view_.to_dict() == {"rna": 120, "protein": 100, "lipid": 100}
    assert model.impute(views)["protein"].columns.equals(views["protein"].columns)
    assert set(model.top_features(3, view="lipid")["feature"]) <= set(views["lipid"].var_names)

    X[:, VIEW == 0] = np.nan
    others = {"lipid": views["lipid"], "protein": views["protein"]}
    filled = model.impute(others).loc[views["rna"].index]
    np.testing.assert_allclose(filled, model.impute(X), atol=1e-6)


def test_views_that_cannot_be_joined_are_refused():
    X = planted()[0]
    rna, protein, _ = tables(X).values()
    for data, views, message in [
        ({"a": rna, "b": protein.rename(index=str.upper)}, None, "share no sample.*'s0' and 'S0'"),
        ({"a": rna, "b": protein.iloc[[0, 0, 1]]}, None, "view 'b'.*repeated"),
        ({"a": X, "b": X[:50]}, None, "only numbered"),
        ({"a": rna, "b": protein.assign(sex="f")}, None, "view 'b'.*'sex'"),
        ({}, None, "no views"),
        (X, LABELS[1:], "119 labels, but X has 120 columns"),
        (X, [None, *LABELS[1:]], "no label for column 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted(data, views=views)


def sparse_problem(zeros):
    rng = np.random.default_rng(3)
    loadings = rng.normal(size=(4, 300)) * (rng.random((4, 300)) >= zeros)
    truth = rng.normal(size=(80, 4)) @ loadings
    return truth + 0.7 * rng.normal(size=truth.shape), truth, loadings


@pytest.mark.parametrize(("zeros", "limit"), [(0.9, 0.8), (0.0, 1.05)])
def test_a_sparse_prior_gains_on_sparse_loadings_and_loses_little_on_dense_ones(zeros, limit):
    X, truth, _ = sparse_problem(zeros)
    assert rms(fitted(X, sparse=True).reconstruct() - truth) < limit * rms(
        fitted(X).reconstruct() - truth
    )


def test_inclusion_probabilities_find_the_loadings_that_are_not_zero():
    X, _, loadings = sparse_problem(0.9)
    model = fitted(X, sparse=True)
    own = loadings[np.abs(model.components_ @ loadings.T).argmax(axis=1)]
    found = model.inclusion_probability_ > 0.9
    assert (own[found] == 0).mean() < 0.05
    assert found[np.abs(own) > 0.5].all()
    assert model.top_features(5)["inclusion_probability"].min() > 0.99
    assert not hasattr(model.set_params(sparse=False).fit(X), "inclusion_probability_")


@pytest.mark.parametrize("options", [{"views": LABELS}, {"sparse": True}])
def test_the_bound_rises_at_each_step(options):
    bounds = []
    model = RobustMF(5, center="features", noise="gaussian", tol=1e-7, random_state=0, **options)
    model.fit(planted(zeros=0.5)[0], callback=lambda now: bounds.append(now) or False)
    steps = np.diff([now.lower_bound for now in bounds if now.stage == "fit"])
    assert len(steps) > 3
    assert steps.min() > -1e-2


@pytest.mark.parametrize("as_tables", [False, True])
def test_a_saved_model_is_whole(tmp_path, as_tables):
    X = planted(zeros=0.5)[0]
    X = tables(X) if as_tables else X
    model = fitted(X, views=None if as_tables else LABELS, sparse=True)
    model.save(tmp_path / "model.npz", keep_scores=False)
    for again in bayesmf.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        pd.testing.assert_frame_equal(again.top_features(), model.top_features())
        assert again.explained_variance_by_view_.equals(model.explained_variance_by_view_)
        np.testing.assert_array_equal(again.transform(X), model.transform(X))
        np.testing.assert_array_equal(again.fit(X).components_, model.components_)


def test_dask_disk_and_checkpoints_give_the_same_fit(tmp_path):
    import dask.array as da

    X = planted(zeros=0.5)[0]
    np.save(tmp_path / "X.npy", X)
    options = {"views": LABELS, "sparse": True}
    expected, resumable = fitted(X, **options), {"checkpoint": tmp_path / "state.npz", **options}
    RobustMF(center="features", random_state=0, **resumable).fit(
        X, callback=lambda now: now.stage == "fit" and now.iteration == 2
    )
    for model in (
        fitted(da.from_array(X, chunks=(50, -1)), **options),
        fitted(np.load(tmp_path / "X.npy", mmap_mode="r"), **options),
        fitted(X, **resumable),
    ):
        np.testing.assert_allclose(model.components_, expected.components_, atol=0.02)


def test_the_components_are_stable():
    views = tables(planted(zeros=0.5, rows=200)[0])
    model = fitted(views, sparse=True)
    assert (
        bayesmf.stability(model, views, n_resamples=4, random_state=0).table["stability"].min() == 1
    )


def test_scores_in_a_frame_keep_the_samples_names_whatever_the_order_of_the_views():
    views = tables(planted()[0])
    views["protein"] = views["protein"].iloc[::-1]
    model = fitted(views).set_output(transform="pandas")
    scores = model.transform(views)
    assert list(scores.index) == list(views["rna"].index)
    other = {name: views[name] for name in ("protein", "lipid", "rna")}
    pd.testing.assert_frame_equal(model.transform(other), scores)
