"""What non-negative factors recover: planted truth, tumour classes and spectra."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.cluster import contingency_matrix
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayesmf.datasets import make_nonnegative
from benchmarks import peers
from benchmarks.harness import Row, Run, at_least, at_most, benchmark, between
from benchmarks.models import (
    Matrix,
    bayesian_nmf,
    describe_fit,
    incremental_nmf,
    mean,
    relative_error,
    stream,
    tg_nmf,
)
from benchmarks.report import listing

TUMOUR_SETS = ("leukemia_brunet38", "medulloblastoma", "colon_alon", "srbct_khan")
PEER = "scikit-learn"
TUMOUR_FITS: dict[str, Callable[[Matrix], Any]] = {
    "BayesianNMF": lambda X: bayesian_nmf(15).fit(X),
    "TG-NMF": lambda X: tg_nmf(15).fit(X),
    "TG-INMF": lambda X: stream(incremental_nmf(15, update="posterior"), X, 5),
    "TG-INMF, `warm_up=20`": lambda X: stream(
        incremental_nmf(15, update="posterior", warm_up=20), X, 5
    ),
    PEER: lambda X: peers.sklearn_nmf(15).fit(X),
}


@benchmark
def nmf_recovery(run: Run) -> Iterator[Row]:
    """`BayesianNMF()` on 2000 x 1000 of rank 20, and relative errors to the truth. The spikes add
    5 to 15 deviations of the signal to 5% of cells. scikit-learn is told the rank.
    """
    shape = run.size((2000, 1000), quick=(300, 150))
    plain, spiked = (make_nonnegative(*shape, spikes=share, random_state=0) for share in (0, 0.05))
    model = bayesian_nmf().fit(plain.X)
    error = relative_error(model.reconstruct(), plain.truth)
    yield Row("Rank", model.n_components_, between(19, 21), describe_fit(model))
    yield Row("Error", error, at_most(0.017))

    model = bayesian_nmf(noise="gaussian_mixture").fit(spiked.X)
    spiked_error = relative_error(model.reconstruct(), spiked.truth)
    yield Row(
        'Error with spikes, `noise="gaussian_mixture"`', spiked_error, note=describe_fit(model)
    )
    yield Row("That over the error without spikes", spiked_error / error, at_most(1.5))
    for label, problem in (("scikit-learn's error", plain), ("The same with spikes", spiked)):
        yield Row(label, relative_error(peers.nmf(problem.X, 20, 160), problem.truth))


def tumour_accuracies(run: Run, name: str, log: bool) -> dict[str, float]:
    data = run.load(name)
    X, y = np.asarray(data["X"], dtype=float), data["y"]
    X = np.log(X) if log else X
    splits = list(RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0).split(X, y))
    accuracies: dict[str, list[float]] = {method: [] for method in TUMOUR_FITS}
    for train, test in splits[: run.size(10, quick=1)]:
        genes = X[:, np.argsort(X[train].var(axis=0))[-run.size(1000, quick=200) :]]
        if log:
            genes = np.maximum(genes - genes[train].min(axis=0), 0)
        for method, fit in TUMOUR_FITS.items():
            given = np.maximum(genes, 0) if method == PEER else genes
            scores = fit(given[train]).transform(given)
            classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            classifier.fit(scores[train], y[train])
            accuracies[method].append(classifier.score(scores[test], y[test]))
    return {method: mean(values) for method, values in accuracies.items()}


@benchmark
def tumours(run: Run) -> Iterator[Row]:
    """Accuracy of logistic regression on standardised scores of rank 15, stratified 5-fold, twice.
    Expression is logged, cut to the training fold's 1000 most variable genes, and shifted by each
    gene's minimum there. TG-INMF takes 5 samples at a time. These sets fit inside its default
    warm-up, so only with `warm_up=20` does the published update see most of them. The target
    is scikit-learn's NMF on the same folds. `leukemia_golub72` is neither logged nor shifted, so it
    keeps its negative cells, which are clipped for scikit-learn alone.
    """
    results = {name: tumour_accuracies(run, name, log=True) for name in TUMOUR_SETS}
    means = {method: mean([r[method] for r in results.values()]) for method in TUMOUR_FITS}
    for method, accuracy in means.items():
        note = listing((name, result[method]) for name, result in results.items())
        target = None if method == PEER else at_least(means[PEER])
        yield Row(f"{method}, mean of four sets", accuracy, target, note)
    for method, accuracy in tumour_accuracies(run, "leukemia_golub72", log=False).items():
        yield Row(f"{method}, leukemia_golub72", accuracy)


def factorizations(X: Matrix, rank: int) -> Iterator[tuple[str, Matrix, Matrix]]:
    models = {"BayesianNMF": bayesian_nmf(rank), "TG-NMF": tg_nmf(rank)}
    for name, model in (*models.items(), (PEER, peers.sklearn_nmf(rank))):
        yield name, model.fit_transform(X), model.components_


@benchmark
def clustering(run: Run) -> Iterator[Row]:
    """Samples of `leukemia_brunet38`, out of 38, whose largest score matches their class, with
    components scaled to unit length. nimfa gets 37 at rank 2 and 36 at rank 3.
    """
    data = run.load("leukemia_brunet38")
    for rank, classes in ((2, data["y2"]), (3, data["y"])):
        for name, scores, components in factorizations(data["X"].astype(float), rank):
            clusters = np.argmax(scores * np.linalg.norm(components, axis=1), axis=1)
            counts = contingency_matrix(classes, clusters)
            right = counts[linear_sum_assignment(counts, maximize=True)].sum()
            yield Row(f"{name}, rank {rank}", right)


@benchmark
def unmixing(run: Run) -> Iterator[Row]:
    """Mean angle in degrees between the 3 components of `samson` and its reference spectra."""
    data = run.load("samson")
    X = data["X"][:: run.size(1, quick=10)] / data["scale"]
    for name, _, components in factorizations(X, 3):
        cosines = cosine_similarity(data["endmembers"], components)
        angles = np.degrees(np.arccos(cosines.clip(-1, 1)))
        matched = angles[linear_sum_assignment(angles)]
        note = listing(zip(data["endmember_names"], matched, strict=True))
        yield Row(name, mean(matched), note=note)
