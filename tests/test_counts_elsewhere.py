"""CountNMF on disk, on Dask, in checkpoints, in AnnData and from the command line."""

import numpy as np
import pandas as pd
import pytest
from command_line import run_rendered, summary, table
from estimators import assert_same, no_stray_warnings, outputs, planted_counts, with_missing
from scipy import sparse

import bayesmf
from bayesmf import CountNMF

pytestmark = no_stray_warnings

X = planted_counts(dispersion=0.1)[0]
INCOMPLETE = with_missing(X, 0.02)
FRAME = pd.DataFrame(X.astype(int)).add_prefix("g").rename(index="s{}".format)


def model(*rank, **parameters):
    return CountNMF(*rank, random_state=0, **parameters)


def test_blocks_on_disk_give_the_fit_in_memory(tmp_path):
    zarr = pytest.importorskip("zarr")
    stored = zarr.open(tmp_path / "x.zarr", mode="w", shape=X.shape, chunks=(25, 30), dtype=float)
    stored[:] = INCOMPLETE
    assert_same(
        outputs(model().fit(stored), INCOMPLETE), outputs(model().fit(INCOMPLETE), INCOMPLETE), 1e-6
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_dask_gives_the_fit_in_memory(form):
    da = pytest.importorskip("dask.array")
    lazy = da.from_array(X, chunks=(25, 30)).map_blocks(form)
    found, expected = model(3, max_iter=10).fit(lazy), model(3, max_iter=10).fit(X)
    np.testing.assert_allclose(found.scores_.compute(), expected.scores_, rtol=1e-6)
    np.testing.assert_allclose(found.transform(lazy).compute(), expected.transform(X), rtol=1e-3)


def test_a_negative_cell_in_a_later_block_is_named_by_its_row_in_the_matrix():
    da = pytest.importorskip("dask.array")
    bad = X.copy()
    bad[70, 5] = -1
    with pytest.raises(ValueError, match="row 70, column 5"):
        model().fit(da.from_array(bad, chunks=(25, 30)))


@pytest.mark.parametrize(("stage", "iteration"), [("start", 2), ("start", 130), ("fit", 3)])
def test_a_fit_goes_on_from_its_checkpoint_to_the_same_bits(tmp_path, stage, iteration):
    def interrupt(progress):
        if (progress.stage, progress.iteration) == (stage, iteration):
            raise KeyboardInterrupt

    resumed = model(checkpoint=tmp_path / "fit")
    with pytest.raises(KeyboardInterrupt):
        resumed.fit(INCOMPLETE, callback=interrupt)
    assert_same(
        outputs(resumed.fit(INCOMPLETE), INCOMPLETE), outputs(model().fit(INCOMPLETE), INCOMPLETE)
    )
    with pytest.raises(ValueError, match="other data"):
        resumed.fit(INCOMPLETE + 1)


def test_a_fit_that_is_stopped_at_once_has_the_rank_that_was_asked_for():
    stopped = model(3).fit(X, callback=lambda progress: True)
    assert stopped.components_.shape == (3, 30)
    assert not stopped.converged_
    assert np.isfinite(stopped.lower_bound_)


def test_a_saved_refit_keeps_its_names_and_results(tmp_path):
    fitted = model(known_components=FRAME.iloc[:2]).fit(FRAME)
    fitted.save(tmp_path / "model.npz")
    loaded = bayesmf.load(tmp_path / "model.npz")
    assert_same(outputs(loaded, FRAME), outputs(fitted, FRAME))
    assert (loaded.dispersion_, loaded.component_names_[:2]) == (fitted.dispersion_, ["s0", "s1"])


def test_anndata_gets_scores_and_the_dispersion(tmp_path):
    anndata = pytest.importorskip("anndata")
    adata = anndata.AnnData(np.log1p(X), layers={"counts": sparse.csr_matrix(X.astype(np.int32))})
    fitted = bayesmf.fit_anndata(adata, model(), layer="counts")
    np.testing.assert_array_equal(adata.obsm["X_bayesmf"], fitted.scores_)
    assert adata.uns["bayesmf"]["noise"]["dispersion"] == fitted.dispersion_ > 0
    adata.write_h5ad(tmp_path / "cells.h5ad")


def test_stability_finds_the_planted_components_stable():
    found = bayesmf.stability(model().fit(X), X, n_resamples=4, random_state=0)
    assert found.table["stability"].tolist() == [1, 1, 1]


def test_the_command_line_fits_and_applies(tmp_path, capsys):
    FRAME.to_csv(path := tmp_path / "counts.csv")
    assert run_rendered("fit", path, "-o", tmp_path / "fit", "--model", "counts") == 0
    assert "Noise: negative binomial, variance m + 0." in capsys.readouterr().out
    expected = model().fit(X)
    assert summary(tmp_path / "fit")["noise"]["dispersion"] == pytest.approx(expected.dispersion_)
    assert "negative binomial" in (tmp_path / "fit" / "report.html").read_text()
    assert run_rendered("apply", tmp_path / "fit" / "model.npz", path, "-o", tmp_path / "new") == 0
    np.testing.assert_allclose(
        table(tmp_path / "new" / "scores.csv"), expected.transform(X), rtol=1e-4
    )


def test_the_command_line_refuses_logarithms_and_names_a_negative_cell(tmp_path, capsys):
    FRAME.assign(g4=-1).to_csv(path := tmp_path / "counts.csv")
    for flags, message in (["--log"], "Leave out --log"), ([], "'g4'"):
        assert run_rendered("fit", path, "-o", tmp_path / "fit", "--model", "counts", *flags) != 0
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("frame", "are_counts"), [(FRAME, True), (FRAME + 0.5, False), (FRAME % 5 + 1, False)]
)
def test_another_models_summary_names_this_one_for_counts(tmp_path, frame, are_counts):
    frame.to_csv(path := tmp_path / "table.csv")
    assert run_rendered("fit", path, "-o", tmp_path / "fit", "--model", "nmf", "--rank", 0) == 0
    assert any("CountNMF" in note for note in summary(tmp_path / "fit")["notes"]) == are_counts
