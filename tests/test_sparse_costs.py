"""Sparse input costs its stored cells, and an option that must cost more says so beforehand."""

import numpy as np
import pytest
from command_line import run, summary, table
from estimators import make, planted, run_python
from scipy import sparse
from test_processes import LIMITING_MEMORY, linux_only

from bayesmf import BayesMFWarning
from bayesmf._results.residuals import blocks


def spiked_sparse(dtype=np.float64):
    rng = np.random.default_rng(0)
    X = planted(80, 24)[0] + 20 * (rng.random((80, 24)) < 0.02)
    X[5, 5] = np.nan
    return sparse.csr_array(np.where(rng.random(X.shape) < 0.8, X, 0).astype(dtype))


@pytest.mark.parametrize("unstored", ["zero", "missing"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "options"),
    [("robust-centered", {"scale": "features"}), ("robust-grid", {}), ("nmf", {}), ("stream", {})],
)
def test_the_stored_cells_get_what_the_dense_methods_give(name, options, dtype, unstored):
    X = spiked_sparse(dtype)
    model = make(name, n_components=3, unstored=unstored, **options).fit(X)
    cells = np.concatenate([block.cells for block in blocks(model, X)])
    places = cells["row"], cells["column"]
    assert len(cells) == np.count_nonzero(~np.isnan(X.data))
    np.testing.assert_allclose(cells["fitted"], model.reconstruct(X)[places], atol=1e-4)
    np.testing.assert_allclose(
        cells["probability"], model.outlier_probability(X)[places], atol=1e-6
    )
    assert cells["probability"].max() > 0.9


@linux_only
@pytest.mark.parametrize("flags", ["", "--unstored missing --center both"])
def test_the_command_line_on_ten_billion_cells(flags, tmp_path):
    steps = """
    import sys
    from command_line import run
    size, rng = 100_000, np.random.default_rng(0)
    places = rng.integers(size, size=(2, 100_000))
    X = sparse.csr_array((1 + rng.random(100_000), tuple(places)), shape=(size, size))
    sparse.save_npz(sys.argv[1], X)
    allow(2000)
    resource.setrlimit(resource.RLIMIT_CPU, (200, 200))  # a visit to every cell takes far longer
    options = "--rank 1 --max-iter 2 --noise gaussian --scale global --threads 1 -q".split()
    print(run("fit", sys.argv[1], "-o", sys.argv[2], *options, *sys.argv[3:]), X.nnz)
    """
    out = tmp_path / "out"
    said = run_python(LIMITING_MEMORY + steps, tmp_path / "X.npz", out, *flags.split())
    assert said.split() == ["0", str(summary(out)["n_compared"])]
    assert len(table(out / "samples.csv")) == 100_000


class Started(Exception):
    pass


def start(*_):
    raise Started


@pytest.mark.parametrize(
    ("options", "value", "cause"),
    [
        ({"noise": "alamf"}, 1.0, "noise="),
        ({"noise": "gaussian"}, np.nan, "a NaN"),
        ({"outlier_grid": (40, 100), "unstored": "missing"}, 1.0, "outlier_grid"),
        ({"noise": "gaussian"}, 1.0, None),
        ({"noise": "alamf", "unstored": "missing"}, 1.0, None),
    ],
)
def test_a_cost_of_all_cells_is_told_before_the_fit(options, value, cause, monkeypatch, recwarn):
    model = make("robust", **options)
    monkeypatch.setattr(model, "_fit", start)
    with pytest.raises(Started):
        model.fit(value * sparse.eye(4000, format="csr"))
    said = [str(w.message) for w in recwarn if issubclass(w.category, BayesMFWarning)]
    assert [cause in text and "4000 x 4000" in text for text in said] == [True] * bool(cause)


def test_the_command_line_prints_that_cost_at_once(tmp_path, monkeypatch, capsys):
    sparse.save_npz(tmp_path / "X.npz", sparse.eye(4000, format="csr"))
    monkeypatch.setattr("bayesmf.RobustMF._fit", start)
    with pytest.raises(Started):
        run("fit", tmp_path / "X.npz", "-o", tmp_path / "out", "--noise", "alamf", "-q")
    assert "Warning: X is sparse, but --noise alamf costs" in capsys.readouterr().err
