"""Components that can be read: `RobustMF(center="features")` with views, or with `sparse=True`."""

import contextlib
import io
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from benchmarks.harness import Row, Run, at_least, at_most, benchmark, require
from benchmarks.models import Matrix, describe_fit, robust_mf

# Which of three views each planted factor is in.
PATTERN = np.array([[1, 1, 1], [1, 1, 0], [0, 1, 1], [1, 0, 0], [0, 1, 0], [0, 0, 1]], dtype=bool)


def cpu_timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    began = time.process_time()
    return function(*arguments), time.process_time() - began


def ours(X: Matrix, study: dict[str, Any]) -> Any:
    return robust_mf(center="features", views=study["view_names"][study["view"]]).fit(X)


def mofa(X: Matrix, study: dict[str, Any]) -> Matrix:
    """The fills of mofapy2 with 15 factors, on standardised columns. Views of 0 and 1 are only
    centred, and Gaussian too: its Bernoulli likelihood predicts them far worse.
    """
    from mofapy2.run.entry_point import entry_point

    binary = study["view_kinds"][study["view"]] == "binary"
    means = np.nanmean(X, axis=0)
    units = np.where(binary | (np.nanstd(X, axis=0) == 0), 1, np.nanstd(X, axis=0))
    columns = [study["view"] == view for view in range(len(study["view_names"]))]
    kinds = ["gaussian"] * len(columns)
    with contextlib.redirect_stdout(io.StringIO()):
        peer = entry_point()
        peer.set_data_options()
        peer.set_data_matrix([[((X - means) / units)[:, own]] for own in columns], kinds)
        peer.set_model_options(factors=15)
        peer.set_train_options(seed=1, quiet=True)
        peer.build()
        peer.run()
    scores, fills = peer.model.nodes["Z"].getExpectation(), np.empty(X.shape)
    for own, loadings in zip(columns, peer.model.nodes["W"].getExpectation(), strict=True):
        fills[:, own] = scores @ loadings.T
    return fills * units + means


def hidden_cells(X: Matrix, view: Matrix, whole: bool, seed: int) -> Matrix:
    """A tenth of the cells, or one whole view in a third of the samples that have several."""
    rng = np.random.default_rng(seed)
    if not whole:
        return np.isfinite(X) & (rng.random(X.shape) < 0.1)
    hidden = np.zeros(X.shape, dtype=bool)
    for i in rng.permutation(len(X))[: len(X) // 3]:
        present = np.unique(view[np.isfinite(X[i])])
        hidden[i] = len(present) > 1 and view == rng.choice(present)
    return hidden & np.isfinite(X)


def squared_errors(X: Matrix, study: dict[str, Any], hidden: Matrix, fills: Matrix) -> Matrix:
    """The sum in each view. Columns are standardised, except those of 0 and 1."""
    spread = np.nanstd(X, axis=0)
    units = np.where((study["view_kinds"][study["view"]] == "binary") | (spread == 0), 1, spread)
    return np.bincount(study["view"], (np.where(hidden, (X - fills) / units, 0) ** 2).sum(axis=0))


@benchmark
def views_of_tumours(run: Run) -> Iterator[Row]:
    """`multi_acc` with its five views. A component is of one view if, among the continuous views,
    it explains over 1% of one and 80% of its total lies there. The AUC is the best single score's.
    """
    study = run.load("multi_acc")
    model = ours(study["X"].astype(float), study)
    shares = model.explained_variance_by_view_[study["view_names"][study["view_kinds"] != "binary"]]
    private = shares.max(axis=1) > np.maximum(0.01, 0.8 * shares.sum(axis=1))
    yield Row("Components of one view", private.sum(), at_least(7), describe_fit(model))
    known = study["y"] != "None"
    areas = np.array([roc_auc_score(study["y"][known], own) for own in model.scores_[known].T])
    yield Row("AUC for the subtype", np.maximum(areas, 1 - areas).max(), at_least(0.93))


@benchmark
def views_against_mofa(run: Run) -> Iterator[Row]:
    """R^2 in each view of `multi_acc` and `multi_cll`, with a tenth of the cells hidden, or one
    view of a third of the samples, against mofapy2 with 15 factors. The errors of three masks are
    pooled, and R^2 is against the training means.
    """
    require("mofapy2")
    for name in "multi_acc", "multi_cll":
        study = run.load(name)
        X, seconds = study["X"].astype(float), np.zeros(2)
        for whole, what in enumerate(["cells", "views"]):
            errors = []
            for seed in range(run.size(3, quick=1)):
                hidden = hidden_cells(X, study["view"], bool(whole), seed)
                train = np.where(hidden, np.nan, X)
                model, own_time = cpu_timed(ours, train, study)
                fills, peer_time = cpu_timed(mofa, train, study)
                seconds += own_time, peer_time
                rivals = model.impute(train), fills, np.nanmean(train, axis=0)
                errors.append([squared_errors(X, study, hidden, each) for each in rivals])
            pooled = np.sum(errors, axis=0)
            r2 = 1 - pooled[:2] / pooled[2]
            for view, own, peer in zip(study["view_names"], *r2, strict=True):
                yield Row(f"{name}, hidden {what}: {view}", own, at_least(peer))
        yield Row(f"{name}: mofapy2's time over ours", seconds[1] / seconds[0], at_least(10))


@benchmark
def planted_views(run: Run) -> Iterator[Row]:
    """150 samples in views of 200, 80 and 30 columns, with three shared and three private factors,
    5% outliers and 20% of the views missing. A factor is in a view if it explains over 1% of it.
    """
    view, right, count = np.repeat([0, 1, 2], [200, 80, 30]), 0, run.size(10, quick=1)
    for seed in range(count):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(150, 6)) @ (rng.normal(size=(6, len(view))) * PATTERN[:, view])
        X += rng.normal(size=X.shape) + (rng.random(X.shape) < 0.05) * rng.uniform(-20, 20, X.shape)
        X[(rng.random((150, 3)) < 0.2)[:, view]] = np.nan
        shares = robust_mf(center="features", views=view).fit(X).explained_variance_by_view_
        right += sorted((shares > 0.01).to_numpy().tolist()) == sorted(PATTERN.tolist())
    yield Row("Share of problems with the right pattern", right / count, at_least(0.9))


@benchmark
def sparse_blood(run: Run) -> Iterator[Row]:
    """`bulk_blood`, standardised: the mean over 8 cell types of the best score's absolute rank
    correlation with cytometry.
    """
    study = run.load("bulk_blood")
    X = study["X"][:, :: run.size(1, quick=20)].astype(float)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    for sparse in False, True:
        model = robust_mf(center="features", sparse=sparse).fit(X)
        correlations = spearmanr(study["cytometry"], model.scores_, nan_policy="omit")[0][:8, 8:]
        best = np.abs(correlations).max(axis=1).mean()
        yield Row(f"sparse={sparse}", best, at_least(0.62) if sparse else None, describe_fit(model))


@benchmark
def planted_sparse(run: Run) -> Iterator[Row]:
    """100 x 500 of rank 5 under unit noise, five times. The error is that of the low-rank part.
    A discovery is an inclusion probability over 0.9.
    """
    for zeros, limit in (0.9, 0.8), (0.0, 1.05):
        ratios, false = [], []
        for seed in range(run.size(5, quick=1)):
            rng = np.random.default_rng(seed)
            loadings = rng.normal(size=(5, 500)) * (rng.random((5, 500)) >= zeros)
            truth = rng.normal(size=(100, 5)) @ loadings
            X = truth + rng.normal(size=truth.shape)
            model, default = (robust_mf(center="features", sparse=s).fit(X) for s in (True, False))
            errors = [np.linalg.norm(fit.reconstruct() - truth) for fit in (model, default)]
            ratios.append(errors[0] / errors[1])
            nearest = np.abs(model.components_ @ loadings.T).argmax(axis=1)
            false += list(loadings[nearest][model.inclusion_probability_ > 0.9] == 0)
        yield Row(f"{zeros:.0%} zeros: error over the default's", np.mean(ratios), at_most(limit))
        if zeros:
            yield Row("False discoveries", np.mean(false), at_most(0.1), f"of {len(false)}")
