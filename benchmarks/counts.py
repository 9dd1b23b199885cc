"""`CountNMF` on planted counts, single cells and mutations, and at scale."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, stats
from scipy.special import kl_div
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF
from sklearn.metrics import adjusted_rand_score, average_precision_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from threadpoolctl import threadpool_limits

from bayesmf import CountNMF
from benchmarks.footprint import footprint
from benchmarks.harness import Row, Run, at_least, at_most, benchmark
from benchmarks.models import Matrix
from benchmarks.timing import Timing, race, ratio_row

KEPT_SHARE = 0.8
BREAST_SIGNATURES = ["SBS1", "SBS2", "SBS3", "SBS5", "SBS8", "SBS13", "SBS17b", "SBS18"]


def count_nmf(*rank: Any, **parameters: Any) -> CountNMF:
    return CountNMF(*rank, **{"random_state": 0, "n_jobs": 1, **parameters})


def kl_nmf(X: Matrix, rank: int, iterations: int = 300, seed: int | None = None) -> Matrix:
    """scikit-learn's fit, from its SVD start or with a seed from a random one."""
    start = "nndsvda" if seed is None else "random"
    model = NMF(
        rank,
        init=start,
        solver="mu",
        beta_loss=1,
        max_iter=iterations,
        tol=0,
        random_state=seed or 0,
    )
    return model.fit_transform(X) @ model.components_


def thinned(X: Matrix, seed: int) -> tuple[Matrix, Matrix]:
    train = np.random.default_rng(seed).binomial(X, KEPT_SHARE).astype(float)
    return train, X - train


def deviance(held_out: Matrix, fitted: Matrix) -> float:
    """The floor spares a peer an infinite score where it predicts exactly zero."""
    means = np.maximum(fitted.astype(float) * (1 - KEPT_SHARE) / KEPT_SHARE, 1e-8)
    return float(2 * kl_div(held_out, means).mean())


def planted_trial(shape: tuple[int, int], rank: int, dispersion: float, seed: int) -> list[float]:
    """Whether the rank is right, and the coverage and relative width of all and of large cells."""
    rng = np.random.default_rng([rank, seed])
    shares = rng.dirichlet(np.full(rank, 0.5), shape[0]) * 30 ** rng.random((shape[0], 1))
    means = shares @ rng.dirichlet(np.full(shape[1], 0.5), rank)
    means *= 5 / means.mean()
    law = (
        stats.nbinom(1 / dispersion, 1 / (1 + dispersion * means))
        if dispersion
        else stats.poisson(means)
    )
    X, hidden = law.rvs(random_state=rng), rng.random(shape) < 0.1
    model = count_nmf(random_state=seed).fit(np.where(hidden, np.nan, X))
    lower, upper = model.predict_interval()
    found = [float(model.n_components_ == rank)]
    for cells in hidden, hidden & (means >= np.quantile(means, 0.9)):
        true_lower, true_upper = law.dist.interval(
            0.95, *(a[cells] if np.ndim(a) else a for a in law.args)
        )
        found.append(((lower <= X) & (upper >= X))[cells].mean())
        found.append((upper - lower)[cells].mean() / (true_upper - true_lower).mean())
    return found


@benchmark
def planted_counts(run: Run) -> Iterator[Row]:
    """400 x 200 counts of mean 5, with Dirichlet(0.5) factors, depths that span 30 times and a
    tenth of the cells hidden; ten seeds each. Large cells are the tenth with the largest true mean.
    """
    shape, seeds = run.size((400, 200), quick=(60, 40)), range(run.size(10, quick=1))
    for dispersion in 0, 0.3:
        for rank in 1, 4, 12:
            trials = [planted_trial(shape, rank, dispersion, seed) for seed in seeds]
            right, covered, width, large_covered, large_width = np.mean(trials, axis=0)
            case = f"Dispersion {dispersion}, rank {rank}"
            yield Row(f"{case}: right rank", right, at_least(0.9))
            yield Row(f"{case}: coverage", covered, at_least(0.93))
            yield Row(f"{case}: coverage of large cells", large_covered, at_least(0.93))
            note = f"large cells {large_width:.3f}"
            yield Row(f"{case}: width over the true model's", width, at_most(1.2), note)


@benchmark
def single_cells(run: Run) -> Iterator[Row]:
    """Five draws of 2000 cells of `pbmc_facs_1k`, thinned to 80%. The labels are predicted from the
    square roots of the scores' shares: 10 populations by 15 neighbours in 5 folds, and 5 groups by
    k-means. On the first draw, scikit-learn's KL NMF gets the best of ranks 8 to 20.
    """
    data, found = run.load("pbmc_facs_1k"), []
    for seed in range(run.size(5, quick=1)):
        rng = np.random.default_rng(100 + seed)
        cells = np.sort(rng.choice(len(data["X"]), run.size(2000, quick=300), replace=False))
        train, held_out = thinned(data["X"][cells], seed)
        model = count_nmf(random_state=seed).fit(train)
        if seed == 0:
            ranks, single = run.size((8, 10, 12, 14, 16, 20), quick=(4,)), train.astype(np.float32)
            peer, rank = min((deviance(held_out, kl_nmf(single, k)), k) for k in ranks)
            note = f"rank {model.n_components_}; scikit-learn's best is rank {rank}"
            yield Row(
                "Held-out deviance", deviance(held_out, model.reconstruct()), at_most(peer), note
            )
        places = np.sqrt(model.scores_ / model.scores_.sum(axis=1, keepdims=True))
        accuracy = cross_val_score(KNeighborsClassifier(15), places, data["y2"][cells]).mean()
        groups = KMeans(5, n_init=10, random_state=0).fit_predict(places)
        found.append((accuracy, adjusted_rand_score(data["y"][cells], groups), model.n_components_))
    yield from spread_rows(
        found, {"15-NN accuracy": at_least(0.87), "ARI": at_least(0.9), "Rank": None}
    )


def spread_rows(found: list[Any], targets: dict[str, Any]) -> Iterator[Row]:
    for (label, target), values in zip(targets.items(), np.transpose(found), strict=True):
        yield Row(label, values.mean(), target, f"{values.min():.4g} to {values.max():.4g}")


@benchmark
def batches(run: Run) -> Iterator[Row]:
    """`sc_kang`, thinned to 80%. Mixing is the share of a cell's 20 neighbours, by the square roots
    of the scores' shares, that are from the other batch; 0.5 is ideal.
    """
    data, rows = run.load("sc_kang"), slice(None, None, run.size(1, quick=10))
    (train, held_out), batch = thinned(data["X"][rows], 0), data["batch"][rows]
    for label, covariates in ("With the batch", batch), ("Without", None):
        model = count_nmf().fit(train, covariates=covariates)
        places = np.sqrt(model.scores_ / model.scores_.sum(axis=1, keepdims=True))
        neighbours = NearestNeighbors(n_neighbors=20).fit(places).kneighbors()[1]
        yield Row(f"{label}: mixing", np.mean(batch[neighbours] != batch[:, None]))
        note = f"rank {model.n_components_}"
        yield Row(
            f"{label}: held-out deviance", deviance(held_out, model.reconstruct()), None, note
        )


def with_aberrant_counts(X: Matrix, seed: int) -> tuple[Matrix, Matrix]:
    """Return the counts, and which of them were moved."""
    rng, logs = np.random.default_rng(seed), np.log1p(X)
    depths = np.exp(np.median(logs - logs.mean(axis=0), axis=1, keepdims=True))
    logs = np.log1p(X / depths)
    moved = np.expm1(logs.mean(axis=0) + rng.choice([-3, 3], X.shape) * logs.std(axis=0))
    chosen = rng.random(X.shape) < 0.002
    return np.where(chosen, np.round(depths * moved.clip(0)), X), chosen


@benchmark
def aberrant_counts(run: Run) -> Iterator[Row]:
    """`bulk_kremer`, with 0.2% of the counts set 3 deviations from their gene's mean, on the log
    scale and at the sample's depth, in three draws. Then ten draws from the fit of the untouched
    data, each fitted anew, in which a Benjamini-Hochberg q-value under 0.05 is a false alarm.
    """
    X = run.load("bulk_kremer")["X"][: run.size(None, quick=20)].astype(float)
    found = []
    for seed in range(run.size(3, quick=1)):
        spoiled, chosen = with_aberrant_counts(X, seed)
        z = count_nmf().fit(spoiled).standardized_residuals(spoiled)
        found.append([average_precision_score(chosen.ravel(), abs(z).ravel())])
    yield from spread_rows(found, {"Average precision": at_least(0.65)})
    model, quiet = count_nmf().fit(X), []
    sizes = 1 / np.maximum(model.feature_dispersions_, 1e-8)
    for seed in range(run.size(10, quick=1)):
        rng = np.random.default_rng(seed)
        drawn = rng.poisson(model.reconstruct() * rng.gamma(sizes, 1 / sizes, X.shape))
        z = count_nmf().fit(drawn).standardized_residuals(drawn)
        p = np.sort(2 * stats.norm.sf(abs(z)), axis=None)
        quiet.append((p * p.size / np.arange(1, p.size + 1)).min() >= 0.05)
    yield Row("Share of draws without a false alarm", np.mean(quiet), at_least(0.9))


def breast_signatures(data: dict[str, Any]) -> list[int]:
    return [list(data["cosmic_names"]).index(name) for name in BREAST_SIGNATURES]


@benchmark
def signatures(run: Run) -> Iterator[Row]:
    """`sbs_breast119`, thinned to 80% in five ways, and the mean best cosine to SBS 1, 2, 3, 5, 8,
    13, 17b and 18. scikit-learn's KL NMF has rank 12, and the best of 10 starts on the
    held-out part.
    """
    data, found = run.load("sbs_breast119"), []
    references = data["cosmic"][breast_signatures(data)]
    for seed in range(run.size(5, quick=1)):
        train, held_out = thinned(data["X"], seed)
        model = count_nmf(random_state=seed).fit(train)
        starts = range(run.size(10, quick=1))
        peer = min(deviance(held_out, kl_nmf(train, 12, 1000, start)) for start in starts)
        cosine = cosine_similarity(references, model.components_).max(axis=1).mean()
        own = deviance(held_out, model.reconstruct())
        found.append((own, peer, own / peer, cosine, model.n_components_))
    yield from spread_rows(
        found,
        {
            "Held-out deviance": at_most(1.177),
            "scikit-learn's": None,
            "Ours over scikit-learn's": at_most(1),
            "Cosine": at_least(0.84),
            "Rank": None,
        },
    )


def poisson_em(X: Matrix, components: Matrix, iterations: int = 2000) -> Matrix:
    scores = np.ones((len(X), len(components)))
    for _ in range(iterations):
        scores *= (X / (scores @ components)) @ components.T
    return scores


@benchmark
def signature_refit(run: Run) -> Iterator[Row]:
    """Poisson draws from those eight signatures with the exposures of `sbs_breast119`, refitted
    with all 78. Misassigned is half the sum of the exposures' absolute errors, over their total:
    for the whole cohort, and as the mean of the samples'.
    """
    data = run.load("sbs_breast119")
    catalogue = data["cosmic"] / data["cosmic"].sum(axis=1, keepdims=True)
    truth = np.zeros((len(data["X"]), len(catalogue)))
    truth[:, breast_signatures(data)] = poisson_em(data["X"], catalogue[breast_signatures(data)])
    X = np.random.default_rng(0).poisson(truth @ catalogue)
    refit = count_nmf(len(catalogue), known_components=catalogue)
    alone = np.vstack([refit.fit(row[None]).scores_ for row in X[: run.size(len(X), quick=2)]])
    for label, scores, target in (
        ("CountNMF", refit.fit(X).scores_, at_most(0.08)),
        ("CountNMF, each sample alone", alone, None),
        ("Poisson EM", poisson_em(X, catalogue), None),
    ):
        errors, totals = (
            abs(scores - truth[: len(scores)]).sum(axis=1) / 2,
            truth[: len(scores)].sum(axis=1),
        )
        note = f"mean of the samples {np.mean(errors / totals):.3f}"
        yield Row(f"{label}: misassigned", errors.sum() / totals.sum(), target, note)


@benchmark
def count_speed(run: Run) -> Iterator[Row]:
    """All of `pbmc_facs_1k`, thinned to 80%, in float32. Ours is the whole default fit, with its
    search for the rank. scikit-learn's KL NMF is told that rank, and makes 200 iterations on a
    dense array, where it is fastest.
    """
    train, held_out = thinned(run.load("pbmc_facs_1k")["X"][: run.size(None, quick=100)], 0)
    X = train.astype(np.float32)
    rank = count_nmf().fit(X).n_components_
    fits = {"ours": partial(count_nmf().fit, X), "peer": partial(kl_nmf, X, rank, 200)}
    ours, peer = race(fits, turns=run.size(2, quick=1)).values()
    yield ratio_row("Times faster", peer, ours, at_least(2))
    reached, goal = (deviance(held_out, fit) for fit in (ours.result.reconstruct(), peer.result))
    yield Row("Held-out deviance", reached, at_most(goal), f"rank {rank}")


def sparse_counts(rows: int, columns: int, rank: int = 20) -> Any:
    """Each row draws its counts from three of the topics. About 2% of the cells are not zero."""
    rng = np.random.default_rng(0)
    words = np.array(
        [rng.choice(columns, 2**16, p=p) for p in rng.dirichlet(np.full(columns, 0.3), rank)]
    )
    length, blocks = int(0.0204 * columns), []
    for _ in range(0, rows, step := min(rows, 5000)):
        topics = rng.integers(rank, size=(step, 3))[:, np.arange(length) % 3]
        drawn = np.sort(words[topics, rng.integers(2**16, size=topics.shape)]).astype(np.int32)
        offsets = np.arange(step + 1, dtype=np.int32) * length
        blocks.append(
            sparse.csr_array(
                (np.ones(drawn.size, np.float32), drawn.ravel(), offsets), (step, columns)
            )
        )
        blocks[-1].sum_duplicates()
    return sparse.vstack(blocks, "csr")


def fit_briefly(X: Any, threads: int = 1) -> Timing:
    """A whole fit, in which every phase is cut to three iterations."""
    X = sparse.load_npz(X) if isinstance(X, Path) else X
    start = time.perf_counter()
    with threadpool_limits(threads):
        count_nmf(20, max_iter=3, n_jobs=threads).fit(X)
    return Timing([time.perf_counter() - start])


@benchmark
def count_scale(run: Run) -> Iterator[Row]:
    """Sparse float32 counts, 100,000 x 20,000 with 2% stored, at rank 20 and `max_iter=3`, which
    makes about 30 passes. Peak memory includes the input, and leaves out Python's imports.
    """
    rows, columns = run.size((100_000, 20_000), quick=(2000, 1000))
    X = sparse_counts(rows, columns)
    size = (X.data.nbytes + X.indices.nbytes + X.indptr.nbytes) / 1e6
    with tempfile.TemporaryDirectory() as folder:
        sparse.save_npz(path := Path(folder) / "counts.npz", X, compressed=False)
        used = footprint(fit_briefly, path)
    yield Row(
        "Peak memory over the input's", used.growth / size, at_most(2), f"{size:.0f} MB; {used}"
    )
    one, two, tenth = fit_briefly(X), fit_briefly(X, 2), fit_briefly(X[: rows // 10])
    yield ratio_row("Two threads over one", one, two, at_least(1.7))
    yield ratio_row("Time for ten times the rows", one, tenth, at_most(12))
