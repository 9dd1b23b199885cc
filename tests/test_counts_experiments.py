"""CountNMF on what real experiments hold: batches, noisy genes, rare types and wild counts."""

import numpy as np
import pandas as pd
import pytest
from command_line import run_rendered, summary, table
from estimators import assert_same, no_stray_warnings, outputs, planted_counts, relative_error
from matplotlib.figure import Figure
from scipy import sparse, stats
from scipy.special import kl_div
from sklearn.metrics.pairwise import cosine_similarity

import bayesmf
from bayesmf import CountNMF, plot

pytestmark = no_stray_warnings


def model(*rank, **parameters):
    return CountNMF(*rank, random_state=0, **parameters)


def worst_cosine(truth, fitted):
    return cosine_similarity(truth, fitted.components_).max(axis=1).min()


def mixtures(rows=200, columns=60, rank=3):
    """Return (counts, components)."""
    rng = np.random.default_rng(1)
    topics = rng.dirichlet(np.full(columns, 0.3), rank)
    return rng.poisson(400 * rng.dirichlet(np.full(rank, 0.5), rows) @ topics).astype(float), topics


def in_batches(rows=300, columns=80):
    """Return (counts, means, programmes, batch, factors). Types are uneven over batches."""
    rng = np.random.default_rng(0)
    programmes, batch = rng.dirichlet(np.full(columns, 0.5), 4), rng.integers(3, size=rows)
    types = np.where(rng.random(rows) < 0.5, batch, rng.integers(4, size=rows))
    usage = 0.7 * np.eye(4)[types] + 0.3 * rng.dirichlet(np.ones(4), rows)
    factors = np.exp(rng.normal(0, 0.5, (3, columns)))
    factors /= factors[batch].mean(axis=0)
    means = rng.uniform(200, 1000, (rows, 1)) * usage @ programmes * factors[batch]
    return rng.poisson(means).astype(float), means, programmes, batch, factors


X, MEANS, PROGRAMMES, BATCH, FACTORS = in_batches()


def test_batches_are_learned_beside_the_programmes():
    fitted = model().fit(X, covariates=pd.DataFrame({"batch": BATCH}))
    assert fitted.n_components_ == 4
    assert worst_cosine(PROGRAMMES, fitted) > 0.99
    assert fitted.covariate_names_ == ["batch=0", "batch=1", "batch=2"]
    errors = fitted.covariate_effects_ - np.log(FACTORS)
    # What is common to a level belongs to the scores.
    errors = (errors - np.median(errors, axis=1, keepdims=True)) / fitted.covariate_effects_std_
    assert 0.6 < errors.std() < 1.6
    expected = fitted.scores_ @ fitted.components_ * np.exp(fitted.covariate_effects_[BATCH])
    np.testing.assert_allclose(fitted.reconstruct(), expected)
    np.testing.assert_allclose(fitted.predict_entries(7, np.arange(80)), expected[7])
    assert relative_error(expected, MEANS) < 0.1
    assert relative_error(fitted.transform(X, covariates=1.0 * BATCH), fitted.scores_) < 0.02
    lower, upper = fitted.predict_interval(X, covariates=BATCH)
    assert ((lower <= X) & (upper >= X)).mean() > 0.95


def test_two_covariates_multiply():
    rng = np.random.default_rng(1)
    kit = rng.integers(2, size=len(X))
    means = MEANS * np.exp(rng.normal(0, 0.5, (2, 80)))[kit]
    fitted = model().fit(rng.poisson(means), covariates=np.c_[BATCH, kit])
    assert fitted.n_components_ == 4
    assert relative_error(fitted.reconstruct(), means) < 0.1


def test_batches_give_one_fit_in_every_form(tmp_path):
    da = pytest.importorskip("dask.array")
    spoiled = X.copy()
    spoiled[250, 3] += 200
    fitted = model(4, max_iter=10).fit(spoiled, covariates=BATCH)
    expected = outputs(fitted, spoiled, covariates=BATCH)
    for form in sparse.csr_array(spoiled), da.from_array(spoiled, chunks=(110, 80)):
        found = model(4, max_iter=10).fit(form, covariates=BATCH)
        np.testing.assert_allclose(found.scores_, fitted.scores_, rtol=1e-6)
    np.testing.assert_allclose(
        fitted.feature_r2(sparse.csr_array(X), covariates=BATCH),
        fitted.feature_r2(X, covariates=BATCH),
    )
    fitted.save(tmp_path / "model.npz", keep_data=True)
    assert_same(outputs(bayesmf.load(tmp_path / "model.npz"), spoiled, covariates=BATCH), expected)


def test_a_quantity_and_an_unseen_level_are_refused():
    for quantity in BATCH + 0.5, np.arange(len(X)):
        with pytest.raises(ValueError, match="looks like a quantity"):
            model().fit(X, covariates=quantity)
    with pytest.raises(ValueError, match="level '3'"):
        model(1).fit(X, covariates=BATCH).transform(X, covariates=BATCH + 1)


def test_a_level_without_counts_has_almost_no_effect():
    fitted = model(4).fit(X * (BATCH != 2)[:, None], covariates=BATCH)
    assert np.median(abs(fitted.covariate_effects_[2])) < 0.1


def test_stability_refits_with_the_batches():
    fitted = model().fit(X, covariates=BATCH)
    found = bayesmf.stability(fitted, X, covariates=BATCH, n_resamples=2, random_state=0)
    assert found.table["stability"].tolist() == [1, 1, 1, 1]


def test_the_report_judges_by_deviance_and_leads_with_markers(tmp_path, capsys):
    frame = pd.DataFrame(X.astype(int)).add_prefix("g").rename(index="s{}".format)
    frame.assign(batch=BATCH).to_csv(path := tmp_path / "counts.csv")
    flags = "--model", "counts", "--covariates", "batch"
    assert run_rendered("fit", path, "-o", tmp_path / "fit", *flags) == 0
    assert "Deviance explained" in capsys.readouterr().out
    fitted = model().fit(X, covariates=BATCH)
    margins = np.outer(X.sum(axis=1), X.sum(axis=0)) / X.sum()
    left, whole = (kl_div(X, means).sum(axis=0) for means in (fitted.reconstruct(), margins))
    assert summary(tmp_path / "fit")["deviance_explained"] == pytest.approx(
        1 - left.sum() / whole.sum()
    )
    features = table(tmp_path / "fit" / "features.csv")
    np.testing.assert_allclose(features["deviance_explained"], 1 - left / whole, atol=1e-4)
    page = (tmp_path / "fit" / "report.html").read_text()
    assert page.index("By specificity") < page.index("By weight")
    assert run_rendered("apply", tmp_path / "fit" / "model.npz", path, "-o", tmp_path / "new") == 0


def test_the_scree_plot_gives_shares_of_the_counts():
    counts = mixtures()[0]
    fitted = model(3).fit(counts)
    ax = plot.variance_explained(fitted, ax=Figure().subplots())
    assert ax.get_ylabel() == "Share of the counts"
    shares = fitted.transform(counts).sum(axis=0) / counts.sum()
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], shares, atol=0.01)


def test_each_column_gets_its_own_dispersion_and_no_component():
    rng = np.random.default_rng(0)
    means, truth = planted_counts(300, 100, 3, level=200)[1], np.exp(rng.normal(-3, 1, 100))
    fitted = model().fit(rng.poisson(means * rng.gamma(1 / truth, truth, means.shape)))
    assert fitted.n_components_ == 3
    assert np.median(abs(np.log(fitted.feature_dispersions_ / truth))) < 0.15


@pytest.mark.parametrize(("noisy", "dispersion"), [(2, 3.0), (10, 1.0)])
def test_noisy_columns_among_poisson_ones_get_a_dispersion_and_no_component(noisy, dispersion):
    rng = np.random.default_rng(0)
    means = planted_counts(200, 60, 3, level=60)[1]
    means[:, :noisy] *= rng.gamma(1 / dispersion, dispersion, (200, noisy))
    fitted = model().fit(rng.poisson(means))
    assert fitted.n_components_ == 3
    assert abs(np.log(fitted.feature_dispersions_[:noisy] / dispersion)).max() < 0.5
    assert np.median(fitted.feature_dispersions_[noisy:]) < 0.002


def test_few_rows_leave_the_columns_near_the_common_dispersion():
    fitted = model().fit(planted_counts(12, 400, 1, 0.2, level=50)[0])
    assert fitted.dispersion_ == pytest.approx(0.2, rel=0.2)
    assert np.log(fitted.feature_dispersions_).std() < 0.35  # 12 rows alone give over 0.45


@pytest.mark.parametrize(("groups", "size"), [(9, 6), (24, 5), (36, 4)])
def test_misfit_does_not_pass_for_dispersion(groups, size):
    blocks = np.random.default_rng(1).poisson(np.kron(np.eye(groups), np.full((size, size), 40)))
    fitted = model().fit(blocks)
    assert fitted.n_components_ == groups
    assert fitted.dispersion_ < 0.01


def test_a_few_very_deep_rows_leave_the_others_components():
    counts, topics = mixtures(60, 96, 4)
    rng = np.random.default_rng(0)
    own = rng.dirichlet(np.full(96, 0.2))
    counts[:3] += rng.poisson(1e6 * own, (3, 96))
    assert worst_cosine(np.vstack([topics, own]), model().fit(counts)) > 0.97


def test_the_names_of_the_samples_are_no_covariate():
    with pytest.raises(ValueError, match="'cell' differs in every row"):
        model().fit(X, covariates={"cell": [f"cell {i}" for i in range(len(X))]})


def test_a_rare_type_keeps_its_component_and_its_markers():
    counts, _ = mixtures(1000, 200)
    counts[:5, :6] += np.random.default_rng(0).poisson(25, (5, 6))
    fitted = model().fit(counts)
    assert fitted.n_components_ == 4
    assert fitted.outlier_probability(counts[:5])[:, :6].max() < 0.5


@pytest.mark.parametrize(("rows", "rare", "dispersion"), [(150, 2, 0.1), (600, 3, 0)])
def test_the_markers_of_a_tiny_group_are_fitted_in_full(rows, rare, dispersion):
    rng = np.random.default_rng(0)
    counts, means = planted_counts(rows, 80, 3, dispersion, level=20)
    markers = np.argsort(means.mean(axis=0))[10:16]
    counts[:rare, markers] += rng.poisson(200, (rare, 6))
    fitted = model().fit(counts)
    assert fitted.n_components_ == 4
    found = fitted.reconstruct()[:rare, markers].sum()
    assert found == pytest.approx(counts[:rare, markers].sum(), rel=0.12)


@pytest.mark.parametrize(
    ("rows", "columns", "level", "rare"), [(1000, 80, 4, 5), (400, 400, 4, 5), (150, 80, 25, 4)]
)
def test_under_a_dispersion_a_tiny_group_is_not_bent_to_fit_noise(rows, columns, level, rare):
    rng = np.random.default_rng(0)
    usage = 0.7 * np.eye(3)[rng.integers(3, size=rows)] + 0.3 * rng.dirichlet(np.ones(3), rows)
    means = level * columns * usage @ rng.dirichlet(np.full(columns, 0.5), 3)
    counts = rng.poisson(means * rng.gamma(1 / 0.3, 0.3, means.shape))
    markers = np.argsort(means.mean(axis=0))[10:15]
    counts[:rare, markers] += rng.poisson(20 * level, (rare, 5))
    fitted = model().fit(counts)
    assert fitted.n_components_ == 4
    for scores in fitted.scores_[:rare], fitted.transform(counts[:rare]):
        ratios = (scores @ fitted.components_ / counts[:rare].clip(1))[:, markers]
        assert 0.82 < ratios.mean() < 1.1
        assert ratios.max() < 1.5


def test_a_rare_type_without_markers_keeps_its_whole_profile_under_a_dispersion():
    rng = np.random.default_rng(0)
    programmes = rng.dirichlet(np.full(150, 0.7), 4)
    means = 3000 * programmes[np.r_[np.full(8, 3), rng.integers(3, size=292)]]
    fitted = model().fit(rng.poisson(means * rng.gamma(5, 0.2, means.shape)))
    assert fitted.n_components_ == 4
    assert relative_error(fitted.reconstruct()[:8], means[:8]) < 0.25


def test_a_wild_count_takes_no_component_of_a_given_rank():
    counts, topics = mixtures()
    counts[3, 4] = 1e5
    assert worst_cosine(topics, model(3).fit(counts)) > 0.995


@pytest.mark.parametrize(("count", "value"), [(1, 2000), (1, 1e9), (20, 400), (120, 2000)])
def test_wild_counts_neither_become_components_nor_bend_them(count, value):
    counts, topics = mixtures()
    clean = model().fit(counts)
    counts.flat[wild := np.random.default_rng(0).choice(counts.size, count, replace=False)] = value
    fitted = model().fit(counts)
    assert fitted.n_components_ == 3
    assert worst_cosine(topics, fitted) > 0.995
    assert relative_error(fitted.reconstruct(), clean.reconstruct()) < 0.03
    assert set(np.flatnonzero(fitted.outlier_probability(counts) > 0.9)) == set(wild)
    assert relative_error(clean.transform(counts), clean.scores_) < 0.03


def test_without_the_screen_a_wild_count_is_fitted():
    counts, _ = mixtures()
    fitted = model(screen=False).fit(counts)
    counts[0, 0] = 5000
    assert fitted.transform(counts[:1]).sum() == pytest.approx(counts[0].sum(), rel=0.05)


@pytest.mark.parametrize("dispersion", ["auto", 0.5])
@pytest.mark.parametrize("weight", [0, 1e-16, 1e-7])
def test_counts_that_no_known_component_explains_do_not_inflate_the_scores(weight, dispersion):
    counts, topics = mixtures(40, 20)
    known, counts = np.c_[topics, np.full(3, weight)], np.c_[counts, np.full(40, 250)]
    fitted = model(3, known_components=known, dispersion=dispersion).fit(counts)
    for scores in fitted.scores_, fitted.transform(counts):
        assert 0.8 * 400 < scores.sum(axis=1).mean() < 1.2 * 650


def test_a_new_row_can_show_a_known_component_that_the_training_rows_lacked():
    counts, topics = mixtures(50)
    rng = np.random.default_rng(2)
    known = np.vstack([topics, rng.dirichlet(np.full(60, 0.3), 2)])
    fitted = model(5, known_components=known).fit(counts)
    scores = fitted.transform(rng.poisson(np.array([[300, 300, 300, 0, 500]]) @ known))[0]
    assert scores[4] == pytest.approx(500, rel=0.2)
    assert scores[3] < 1


@pytest.mark.filterwarnings("ignore::bayesmf.BayesMFWarning")
def test_cells_between_panels_that_share_no_column_get_wide_intervals():
    full, _ = mixtures(160, 50)
    counts = full.copy()
    counts[:80, 25:] = counts[80:, :25] = np.nan
    lower, upper = model().fit(counts).predict_interval(counts)
    assert ((lower <= full) & (full <= upper))[np.isnan(counts)].mean() > 0.9


@pytest.mark.parametrize("dispersion", [0, 0.1])
def test_residuals_and_p_values_of_new_rows_are_calibrated(dispersion):
    counts, means = planted_counts(700, 100, 3, dispersion, level=30)
    fitted, new = model().fit(counts[:300]), counts[300:]
    z = fitted.standardized_residuals(new)
    assert stats.kstest(z[means[300:] > 20], "norm").statistic < 0.03
    assert abs(z).max() < 5.2
    assert fitted.sample_diagnostics(new)["is_outlier"].mean() < 0.04
    new[0] = np.random.default_rng(0).permutation(new[0])
    assert fitted.sample_diagnostics(new)["is_outlier"].iloc[0]
    assert fitted.score_samples(new).argmin() == 0
