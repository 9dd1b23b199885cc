"""``fit_anndata`` stores its result where scanpy keeps that of a PCA."""

import anndata
import numpy as np
import pytest
from command_line import planted
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import bayesmf

DATA, TRUTH = planted()


def test_result_survives_a_file(tmp_path):
    adata = anndata.AnnData(DATA)
    model = bayesmf.fit_anndata(adata)
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert_allclose(adata.obsm["X_bayesmf"] @ adata.varm["bayesmf"].T, TRUTH, atol=0.1)
    assert_array_equal(adata.varm["bayesmf_std"], model.components_std_.T)
    assert_array_equal(adata.uns["bayesmf"]["variance_ratio"], model.explained_variance_ratio_)
    assert adata.uns["bayesmf"]["params"]["noise"] == "auto"
    assert_array_equal(adata.X, DATA)


@pytest.mark.parametrize("name", ["BayesianNMF", "IncrementalNMF"])
def test_sparse_layer_and_chosen_variables(name):
    counts = sparse.csc_matrix((10 * TRUTH).round())
    adata = anndata.AnnData(DATA, layers={"counts": counts})
    adata.var["variable"] = chosen = np.arange(12) % 3 > 0
    model = getattr(bayesmf, name)(2, random_state=0)
    bayesmf.fit_anndata(adata, model, layer="counts", mask_var="variable", key_added="nmf")
    fitted = adata.obsm["X_nmf"] @ adata.varm["nmf"].T
    assert np.abs(fitted - 10 * TRUTH.to_numpy())[:, chosen].mean() < 0.5
    assert not fitted[:, ~chosen].any()


@pytest.mark.filterwarnings("ignore::bayesmf.BayesMFWarning")
def test_rank_zero(tmp_path):
    adata = anndata.AnnData(np.random.default_rng(0).normal(size=(40, 12)))
    bayesmf.fit_anndata(adata, bayesmf.RobustMF(random_state=0))
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert anndata.read_h5ad(tmp_path / "a.h5ad").obsm["X_bayesmf"].shape == (40, 0)


@pytest.mark.parametrize("options", [{"layer": "x"}, {"mask_var": "x"}, {"mask_var": [0, 1]}])
def test_a_mistake_changes_nothing(options):
    adata = anndata.AnnData(DATA)
    with pytest.raises(ValueError, match=next(iter(options))):
        bayesmf.fit_anndata(adata, **options)
    assert not adata.obsm
    assert not adata.uns


def test_noise_scales_are_stored_and_those_of_an_earlier_fit_removed():
    adata, chosen = anndata.AnnData(DATA), np.arange(12) > 0
    model = bayesmf.RobustMF(scale="both", random_state=0)
    noise = bayesmf.fit_anndata(adata, model, mask_var=chosen).noise_
    assert_array_equal(adata.obs["bayesmf_noise_scale"], noise.sample_scales)
    assert_array_equal(adata.var["bayesmf_noise_scale"], [np.nan, *noise.feature_scales])
    bayesmf.fit_anndata(adata[:20], model)  # a view, which must leave its source alone
    assert_array_equal(adata.var["bayesmf_noise_scale"].notna(), chosen)
    bayesmf.fit_anndata(adata, model.set_params(scale="global"))
    assert [*adata.obs, *adata.var] == []
