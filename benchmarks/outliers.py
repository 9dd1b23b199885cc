"""Wrong cells and unusual rows in real tables. A spread is 1.4826 median absolute deviations."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.optimize import linear_sum_assignment
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.metrics.pairwise import cosine_similarity

from bayesmf.datasets import make_low_rank
from benchmarks.harness import Row, Run, at_least, at_most, benchmark, between
from benchmarks.models import Matrix, bayesian_nmf, describe_fit, mean, robust_mf
from benchmarks.report import listing
from benchmarks.suite import CELL_TABLES

ROW_SETS = ("arrhythmia", "cardio", "glass", "letter", "musk", "octane", "pima")
KINDS = ("shifted", "tenfold", "swapped", "-999")
CORRUPTIONS = {
    **{kind: ([place], 0.05) for place, kind in enumerate(KINDS)},
    **{f"{share:.0%} mixed": ([0, 1, 2, 3], share) for share in (0.01, 0.05, 0.1)},
}


def spreads(X: Matrix) -> Matrix:
    """A column in which most values tie gets its standard deviation."""
    robust = 1.4826 * np.nanmedian(abs(X - np.nanmedian(X, axis=0)), axis=0)
    return np.where(robust > 0, robust, np.nanstd(X, axis=0))


def cut(run: Run, X: Matrix) -> Matrix:
    """All of X, or for a quick run about 100 rows of 20 columns."""
    return run.size(X, quick=X[:: max(len(X) // 100, 1), :20]).astype(float)


def cell_tables(run: Run) -> Iterator[tuple[str, Matrix]]:
    return ((name, cut(run, run.load(name)["X"])) for name in CELL_TABLES)


def halves(X: Matrix, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
    order = rng.permutation(len(X))
    return X[order[::2]], X[order[1::2]]


def corrupted(
    X: Matrix, kinds: list[int], share: float, rng: np.random.Generator
) -> tuple[Matrix, Matrix]:
    """Return a copy with wrong cells of these KINDS, and where they are."""
    spread, signs = spreads(X), rng.choice([-1.0, 1.0], X.shape)
    changes = [
        X + signs * rng.uniform(3, 6, X.shape) * spread,
        X * 10**signs,
        np.take_along_axis(X, rng.integers(len(X), size=X.shape), axis=0),
        np.full(X.shape, -999.0),
    ]
    changed = np.choose(rng.choice(kinds, X.shape), changes)
    wrong = (rng.random(X.shape) < share) & (abs(changed - X) >= spread)
    return np.where(wrong, changed, X), wrong


@benchmark
def wrong_cells(run: Run) -> Iterator[Row]:
    """`RobustMF()` on the five `cells_*` tables, each corrupted in seven ways: 5% of the cells
    shifted by 3 to 6 spreads, multiplied or divided by 10, swapped with another row's, or set to
    -999; and 1%, 5% and 10% of all four kinds. No change is under one spread. The average
    precision is that of `outlier_probability`, and a cell is flagged above 0.5.
    """
    precisions, flagged = [], []
    for name, X in cell_tables(run):
        rng, observed, own = np.random.default_rng(0), np.isfinite(X), {}
        for way, (kinds, share) in CORRUPTIONS.items():
            dirty, wrong = corrupted(X, kinds, share, rng)
            probability = robust_mf().fit(dirty).outlier_probability(dirty)
            own[way] = average_precision_score(wrong[observed], probability[observed])
            flagged.append(mean(probability[observed & ~wrong] > 0.5))
        precisions.append(mean(list(own.values())))
        yield Row(f"{name}: average precision", precisions[-1], note=listing(own.items()))
    yield Row("Average precision, mean", mean(precisions), at_least(0.84))
    yield Row("Good cells flagged, %", 100 * mean(flagged), at_most(1.6))


def _repair(model: Any, X: Matrix) -> tuple[float, float]:
    """The share of the wild cells that are found, and the mean error of their repairs."""
    rng, spread = np.random.default_rng(0), spreads(X)
    train, test = halves(X, rng)
    chosen = np.eye(X.shape[1], dtype=bool)[rng.integers(X.shape[1], size=len(test))]
    wild = chosen & np.isfinite(test) & (spread > 0)
    dirty = test + wild * 1000 * spread * rng.choice([-1, 1], test.shape)
    errors = abs(model.fit(train).reconstruct(dirty) - test)[wild] / spread[np.nonzero(wild)[1]]
    return mean(model.outlier_probability(dirty)[wild] > 0.5), mean(errors)


@benchmark
def wild_new_cells(run: Run) -> Iterator[Row]:
    """Fit half of each `cells_*` table, and move one cell of each other row by 1000 spreads. Its
    repair is `reconstruct`. `BayesianNMF()` gets the tables that have no negative value.
    """
    tables = dict(cell_tables(run))
    found, errors = np.transpose([_repair(robust_mf(), X) for X in tables.values()])
    yield Row(
        "RobustMF: share found", mean(found), at_least(1), listing(zip(tables, found, strict=True))
    )
    note = listing(zip(tables, errors, strict=True))
    yield Row("RobustMF: error of the repair, in spreads", mean(errors), at_most(0.6), note)
    of_nmf = {
        name: _repair(bayesian_nmf(), X)[0] for name, X in tables.items() if np.nanmin(X) >= 0
    }
    yield Row(
        "BayesianNMF: share found",
        mean(list(of_nmf.values())),
        at_least(0.99),
        listing(of_nmf.items()),
    )


@benchmark
def sparse_topics(run: Run) -> Iterator[Row]:
    """Planted TF-IDF of 8 topics, about 3% non-zero, whose signal a screen could take for errors.
    The mean cosine of the topics with their matches among the components of `BayesianNMF()`, less
    that under `noise="gaussian"`.
    """
    documents, words = run.size((2000, 1000), quick=(200, 200))
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(words, 0.05), 8)
    counts = rng.poisson(0.036 * words * rng.dirichlet(np.full(8, 0.1), documents) @ topics)
    weighting = TfidfTransformer()
    X = weighting.fit_transform(sparse.csr_array(counts))

    def cosine(model: Any) -> float:
        cosines = cosine_similarity(topics * weighting.idf_, model.fit(X).components_)
        return float(cosines[linear_sum_assignment(-cosines)].sum() / len(topics))

    default, gaussian = cosine(bayesian_nmf()), cosine(bayesian_nmf(noise="gaussian"))
    note = listing([("default", default), ("Gaussian", gaussian), ("non-zero", mean(counts > 0))])
    yield Row("Difference of the cosines", default - gaussian, at_least(-0.005), note)


def labelled_rows(run: Run, name: str) -> tuple[Matrix, Matrix]:
    data = run.load(f"rows_{name}")
    both = cut(run, np.column_stack([data["y"], data["X"]]))
    return both[:, 1:], both[:, 0] == 1


@benchmark
def unusual_rows(run: Run) -> Iterator[Row]:
    """`RobustMF(center="features")` on all rows of the seven `rows_*` sets: the AUC of
    `-score_samples` for the rows that are labelled as outliers.
    """
    for trim, target in ((0.0, 0.79), (0.25, 0.84)):
        areas = {}
        for name in ROW_SETS:
            X, is_foreign = labelled_rows(run, name)
            model = robust_mf(center="features", trim=trim).fit(X)
            areas[name] = roc_auc_score(is_foreign, -model.score_samples(X))
        yield Row(
            f"AUC with trim={trim}, mean",
            mean(list(areas.values())),
            at_least(target),
            listing(areas.items()),
        )


def _leading_axes(X: Matrix) -> Matrix:
    return np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][:2].T


@benchmark
def bent_axes(run: Run) -> Iterator[Row]:
    """The largest angle, in degrees, between the two leading components of
    `RobustMF(center="features", trim=0.25)` and those of a PCA of the good rows alone.
    `rows_musk` is standardised.
    """
    for name in "octane", "musk":
        X, is_foreign = labelled_rows(run, name)
        if name == "musk":
            X = (X - X.mean(axis=0)) / X.std(axis=0)
        model = robust_mf(center="features", trim=0.25).fit(X)
        angles = subspace_angles(model.components_[:2].T, _leading_axes(X[~is_foreign]))
        yield Row(name, np.degrees(angles.max()), at_most(5), describe_fit(model))


@benchmark
def process_faults(run: Run) -> Iterator[Row]:
    """`RobustMF(center="features")` fitted to normal running in `process_tep_odd`. The alarm on
    `score_samples` is set at 1% of a second normal run, and should catch the rows after a fault.
    """
    data = run.load("process_tep_odd")
    model = robust_mf(center="features").fit(data["X"][: run.size(None, quick=100)])
    limit = np.quantile(model.score_samples(data["normal_test"]), 0.01)
    caught = {
        f"fault {fault}": mean(model.score_samples(test[data["onset"] :]) < limit)
        for fault, test in zip(data["faults"], data["tests"], strict=True)
    }
    yield Row(
        "Faulty rows caught, %",
        100 * mean(list(caught.values())),
        at_least(65),
        listing(caught.items()),
    )


@benchmark
def false_alarms(run: Run) -> Iterator[Row]:
    """The percentage of new rows that `sample_diagnostics` of `RobustMF()` calls outliers at
    `level=0.99`, after a fit to the other half: of clean planted rows with missing cells, and of
    the ten real tables.
    """
    rng, expected = np.random.default_rng(0), between(0.3, 3)

    def alarms(X: Matrix) -> Matrix:
        train, test = halves(X, rng)
        return 100.0 * robust_mf().fit(train).sample_diagnostics(test)["is_outlier"].to_numpy()

    for missing in 0.1, 0.4:
        rows = run.size(4000, quick=400)
        X = make_low_rank(rows, 30, 4, noise="gaussian", missing=missing, random_state=0).X
        yield Row(f"Planted, {missing:.0%} missing", mean(alarms(X)), expected)
    real = {name: mean(alarms(cut(run, X))) for name, X in run.load("tables").items()}
    yield Row("Real tables, mean", mean(list(real.values())), expected, listing(real.items()))
