"""`RobustMF()` on matrices that nobody planted. These are the figures to steer by."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.stats import gmean

from benchmarks import peers
from benchmarks.harness import Row, Run, at_most, benchmark
from benchmarks.held_out import NEAR_95, prediction_coverage
from benchmarks.models import Matrix, describe_fit, robust_mf
from benchmarks.report import listing
from benchmarks.suite import all_tasks, task_of, tasks


def rms(values: Matrix) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


@benchmark
def real_suite(run: Run) -> Iterator[Row]:
    """Ten tables, digits, `gdsc_ic50`, `leukemia_brunet38`, `srbct_khan` and `samson`, cut to
    120,000 cells, with a fifth hidden. A table's errors are divided by each column's deviation.
    softImpute gets standardised tables, and the best of 9 penalties on the hidden cells for each
    measure. Means are geometric.
    """
    over_peer, over_means = [], []
    for task in tasks(run):
        model = robust_mf().fit(task.train)
        errors = task.errors(model.reconstruct())
        path = peers.soft_impute_path(task.train, task.is_table)
        over_peer.append(errors / np.min([task.errors(fit) for fit in path], axis=0))
        over_means.append(errors[1] / task.errors(np.nanmean(task.train, axis=0))[1])
        note = listing([("RMSE", over_peer[-1][1]), ("over the column means'", over_means[-1])])
        label = f"{task.name}: absolute error over softImpute's"
        yield Row(label, over_peer[-1][0], at_most(1.05), f"{note}; {describe_fit(model)}")
        coverage = prediction_coverage(model, task.X, task.hidden)
        yield Row(f"{task.name}: 95% coverage", coverage, NEAR_95)
    absolute, squared = gmean(over_peer)
    yield Row("Absolute error over softImpute's, mean", absolute, at_most(0.88))
    yield Row("RMSE over softImpute's, mean", squared, at_most(0.98))
    yield Row("RMSE over the column means', worst", max(over_means), at_most(1.15))


@benchmark
def default_noise(run: Run) -> Iterator[Row]:
    """The matrices of `real_suite`, the four `wide_matrices` and the five `cells_*` tables: the
    held-out errors of `RobustMF()` over those of `noise="gaussian", scale="features"`. Means are
    geometric.
    """
    ratios = []
    for task in all_tasks(run):
        model = robust_mf().fit(task.train)
        plain = robust_mf(noise="gaussian", scale="features").fit(task.train)
        ratios.append(task.errors(model.reconstruct()) / task.errors(plain.reconstruct()))
        note = f"{listing([('absolute error', ratios[-1][0])])}; {describe_fit(model)}"
        yield Row(f"{task.name}: RMSE", ratios[-1][1], note=note)
    absolute, squared = gmean(ratios)
    yield Row("RMSE, mean", squared, at_most(1.01))
    yield Row("RMSE, worst", np.max(ratios, axis=0)[1], at_most(1.1))
    yield Row("Absolute error, mean", absolute, at_most(0.99))


@benchmark
def traffic(run: Run) -> Iterator[Row]:
    """The coverage of 95% intervals on `traffic_birmingham`, whose rank nears its 30 columns, under
    each of its test masks.
    """
    data = run.load("traffic_birmingham")
    every = run.size(1, quick=10)
    X = data["X"][::every].astype(float)
    for name in sorted(name for name in data if name.startswith("hide_")):
        hidden = data[name][::every] & np.isfinite(X)
        model = robust_mf().fit(np.where(hidden, np.nan, X))
        yield Row(name, prediction_coverage(model, X, hidden), NEAR_95, describe_fit(model))


@benchmark
def seeds(run: Run) -> Iterator[Row]:
    """Ten seeds on each matrix of the suite and on `ups1_ramus`: the largest RMS difference between
    two reconstructions, over the mean held-out RMSE.
    """
    proteins = task_of("ups1_ramus", run.load("ups1_ramus")["X"], run.size(120_000, quick=3000))
    for task in [*tasks(run), proteins]:
        models = [robust_mf(random_state=s).fit(task.train) for s in range(run.size(10, quick=2))]
        fits = [model.reconstruct() for model in models]
        apart = max(rms((a - b) / task.units) for a, b in itertools.combinations(fits, 2))
        ranks = [model.n_components_ for model in models]
        error = np.mean([task.errors(fit)[1] for fit in fits])
        yield Row(task.name, apart / error, at_most(0.3), f"ranks {min(ranks)} to {max(ranks)}")


@benchmark
def skewed_ratings(run: Run) -> Iterator[Row]:
    """Planted ratings from 1 to 5, 900 x 1600, with offsets and 12 ever weaker factors. A few users
    and films hold most of the 9% of cells that are seen, as in real ratings. The held-out RMSE of
    `RobustMF(center="both", unstored="missing")` over that of the same told the rank.
    """
    users, films = run.size((900, 1600), quick=(150, 200))
    for seed in range(run.size(5, quick=1)):
        rng = np.random.default_rng(100 + seed)
        strengths = 0.27 / np.sqrt(np.arange(1, 13))
        liking = rng.normal(0, strengths, (users, 12)) @ rng.normal(size=(12, films))
        liking += rng.normal(3.5, 0.4, (users, 1)) + rng.normal(0, 0.45, films)
        stars = rng.normal(liking, 0.8).round().clip(1, 5)
        activity = np.outer(rng.lognormal(0, 1, users), rng.lognormal(0, 1.6, films))
        lots = rng.random(stars.shape) / np.minimum(0.09 * activity / activity.mean(), 0.9)
        train = sparse.csr_array(np.where(lots < 0.8, stars, 0))
        test = np.nonzero((lots >= 0.8) & (lots < 1))
        models = [robust_mf(k, center="both", unstored="missing").fit(train) for k in ("auto", 12)]
        found, told = (rms(model.predict_entries(*test) - stars[test]) for model in models)
        yield Row(f"Matrix {seed + 1}", found / told, at_most(1.003), describe_fit(models[0]))
