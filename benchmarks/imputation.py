"""`BayesianImputer()` against the ordinary imputers, and its intervals, draws and costs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import stats

import bayesmf
from bayesmf.datasets import make_low_rank
from benchmarks.footprint import footprint
from benchmarks.harness import Row, Run, at_least, at_most, below, benchmark
from benchmarks.held_out import NEAR_95
from benchmarks.imputation_peers import best_peer, filled_by, trees
from benchmarks.models import Matrix, mean, relative_error, robust_mf
from benchmarks.suite import Task, tasks
from benchmarks.timing import race, ratio_row, timed


def imputer(**options: Any) -> Any:
    return bayesmf.BayesianImputer(n_jobs=1, random_state=0, **options)


def filled(X: Matrix, **options: Any) -> Matrix:
    return imputer(**options).fit(X).transform(X)


def tables(run: Run) -> list[Task]:
    return [task for task in tasks(run) if task.is_table]


def over_best_peer(run: Run, task: Task) -> Row:
    name, theirs = best_peer(run, task)
    return Row(task.name, task.errors(filled(task.train))[1] / theirs, note=f"best peer: {name}")


@benchmark
def imputer_suite(run: Run) -> Iterator[Row]:
    """The RMSE on the suite, over that of the best of softImpute, `KNNImputer`, `IterativeImputer`
    and the same with extra trees. Each peer picks its setting on the hidden cells.
    """
    ratios = []
    for task in tasks(run):
        yield (row := over_best_peer(run, task))
        ratios.append(row.value)
    yield Row("Geometric mean", stats.gmean(ratios), at_most(0.97))
    yield Row("Share at 1 or less", mean(np.array(ratios) <= 1), at_least(2 / 3))


def half_hidden(task: Task) -> Task:
    return replace(task, hidden=np.random.default_rng(1).random(task.X.shape) < 0.5)


def hidden_by_another_column(task: Task) -> Task:
    rng = np.random.default_rng(2)
    driver = rng.integers(task.X.shape[1])
    chance = 0.6 * (stats.rankdata(task.X[:, driver]) - 0.5) / len(task.X)
    hidden = rng.random(task.X.shape) < chance[:, None]
    hidden[:, driver] = False
    return replace(task, hidden=hidden)


@benchmark
def imputer_harder_patterns(run: Run) -> Iterator[Row]:
    """The same on the ten tables with half their cells hidden, and with a chance of hiding that
    rises from 0 to 0.6 with the row's rank in one random column, which stays whole.
    """
    for label, hide in (
        ("Half hidden", half_hidden),
        ("By another column", hidden_by_another_column),
    ):
        rows = [over_best_peer(run, hide(task)) for task in tables(run)]
        yield from (replace(row, label=f"{label}: {row.label}") for row in rows)
        yield Row(f"{label}: geometric mean", stats.gmean([row.value for row in rows]), at_most(1))


@benchmark
def imputer_intervals(run: Run) -> Iterator[Row]:
    """95% intervals of the suite's hidden cells, and their mean width over that of `RobustMF()`."""
    widths = []
    for task in tasks(run):
        lower, upper = imputer().fit(task.train).predict_interval(task.train)
        low, high = robust_mf().fit(task.train).predict_interval()
        ours, theirs = (mean((w / task.units)[task.hidden]) for w in (upper - lower, high - low))
        widths.append(ours / theirs)
        covered = mean(((lower <= task.X) & (upper >= task.X))[task.hidden])
        yield Row(task.name, covered, NEAR_95, f"width {widths[-1]:.2f}")
    yield Row("Width, geometric mean", stats.gmean(widths), below(1))


@benchmark
def imputer_without_data(run: Run) -> Iterator[Row]:
    """An imputer is fitted to half of each matrix's rows, and saved without them. Its RMSE on the
    other half over that of the whole imputer, and the coverage of its 95% intervals there.
    """
    ratios = []
    for task in tasks(run):
        is_new = np.random.default_rng(3).random(len(task.X)) < 0.5
        new = replace(task, X=task.X[is_new], hidden=task.hidden[is_new])
        whole = imputer(keep_empty_features=True).fit(task.train[~is_new])
        with TemporaryDirectory() as folder:
            whole.save(f"{folder}/model.npz")
            loaded: Any = bayesmf.load(f"{folder}/model.npz")
        ours, of_whole = (new.errors(model.transform(new.train))[1] for model in (loaded, whole))
        ratios.append(ours / of_whole)
        lower, upper = loaded.predict_interval(new.train)
        covered = mean(((lower <= new.X) & (upper >= new.X))[new.hidden])
        yield Row(task.name, covered, NEAR_95, f"RMSE {ratios[-1]:.3f}")
    yield Row("RMSE, mean", mean(np.array(ratios)), at_most(1.05))


def pooled_slope(draws: Matrix) -> tuple[float, float]:
    """By Rubin's rules, the slope of the last column on the first, given the others, and half the
    width of its 95% interval.
    """
    slopes, variances = [], []
    for draw in draws:
        design = np.column_stack([draw[:, :-1], np.ones(len(draw))])
        coefficients, (squares,), *_ = np.linalg.lstsq(design, draw[:, -1], rcond=None)
        slopes.append(coefficients[0])
        variances.append(
            squares / np.subtract(*design.shape) * np.linalg.inv(design.T @ design)[0, 0]
        )
    within, between = np.mean(variances), (1 + 1 / len(draws)) * np.var(slopes, ddof=1)
    freedom = (len(draws) - 1) * (1 + within / between) ** 2
    return mean(slopes), stats.t.ppf(0.975, freedom) * np.sqrt(within + between)


@benchmark
def imputer_rubin(run: Run) -> Iterator[Row]:
    """A slope of 1 in a regression on four predictors with correlations of 0.5 and unit noise, from
    300 rows with 30% of all cells missing, pooled over 20 draws. 400 tables.
    """
    results = []
    for seed in range(run.size(400, quick=5)):
        rng = np.random.default_rng(seed)
        Z = (rng.normal(size=(300, 4)) + rng.normal(size=(300, 1))) / np.sqrt(2)
        X = np.column_stack([Z, Z @ [1, 0.5, -0.5, 0] + rng.normal(size=300)])
        X[rng.random(X.shape) < 0.3] = np.nan
        results.append(pooled_slope(imputer().fit(X).sample(X, 20)))
    slopes, reaches = np.array(results).T
    note = f"slopes {slopes.mean():.3f} ± {slopes.std():.3f}, half-width {reaches.mean():.3f}"
    yield Row("95% coverage", mean(abs(slopes - 1) <= reaches), NEAR_95, note)


@benchmark
def imputer_planted(run: Run) -> Iterator[Row]:
    """Low-rank matrices with a fifth missing: the error of the fills against the noiseless truth,
    over that of `RobustMF().impute`. The worst of three shapes.
    """
    shapes = run.size([(500, 100, 5), (2000, 20, 3), (100, 300, 6)], quick=[(100, 20, 2)])
    for noise in "outliers", "spikes", "student_t", "mixture", "gaussian":
        ratios = []
        for shape in shapes:
            problem = make_low_rank(*shape, noise=noise, missing=0.2, random_state=0)
            X, missing = problem.X, np.isnan(problem.X)
            fills = filled(X), robust_mf().fit(X).impute(X)
            ours, theirs = (relative_error(fill[missing], problem.truth[missing]) for fill in fills)
            ratios.append(ours / theirs)
        yield Row(noise, max(ratios), at_most(1.05), f"best {min(ratios):.3f}")


@benchmark
def imputer_censored(run: Run) -> Iterator[Row]:
    """The RMSE of the lowest fifth of half the columns of log2 `gsimp_metabolites`, given their
    limits, and of the cells of `ups1_ramus` where x + N(0, 0.3^2) is under the 15% quantile,
    in the columns that keep a cell.
    """
    rng, every = np.random.default_rng(0), run.size(1, quick=8)
    X = np.log2(run.load("gsimp_metabolites")["X"][:, ::every].astype(float))
    limits = np.where(rng.random(X.shape[1]) < 0.5, np.quantile(X, 0.2, axis=0), -np.inf)
    seen = np.maximum(X, limits)
    task = Task("Below a limit", X, limits >= X, False)
    ours = task.errors(filled(seen, detection_limits=(limits, None)))[1]
    yield Row(task.name, ours, note=f"the limit itself: {task.errors(seen)[1]:.2f}")

    X = run.load("ups1_ramus")["X"][:, ::every].astype(float)
    task = Task(
        "Missing when low", X, X + rng.normal(0, 0.3, X.shape) < np.nanquantile(X, 0.15), False
    )
    seen = task.train
    task = replace(task, hidden=task.hidden & np.isfinite(seen).any(axis=0))
    ours = task.errors(filled(seen, missingness="low", keep_empty_features=True))[1]
    usual = task.errors(np.nanquantile(seen, 0.01, axis=1, keepdims=True))[1]
    yield Row(task.name, ours, note=f"each sample's 1% quantile: {usual:.2f}")


@benchmark
def imputer_speed(run: Run) -> Iterator[Row]:
    """The time of the extra trees over that of `fit` and `transform`, on one thread."""
    seconds = []
    for task in tables(run):
        theirs = timed(partial(filled_by, trees(), task))
        ours = race({"ours": partial(filled, task.train)}, turns=3)["ours"]
        seconds.append((theirs.median, ours.median))
        yield ratio_row(task.name, theirs, ours)
    total_of_trees, total = np.sum(seconds, axis=0)
    yield Row(
        "All ten",
        total_of_trees / total,
        at_least(20),
        f"{total_of_trees:.1f} s over {total:.2f} s",
    )


def fill_long_table(n_rows: int) -> float:
    """The seconds for 50 curved functions of five factors, with noise and a fifth missing."""
    rng = np.random.default_rng(0)
    loadings, X = rng.normal(size=(5, 50)) / 2, np.empty((n_rows, 50))
    for part in np.array_split(X, 100):
        part[:] = np.sin(rng.normal(size=(len(part), 5)) @ loadings) + rng.normal(
            0, 0.1, part.shape
        )
        part[rng.random(part.shape) < 0.2] = np.nan
    imputer()  # which imports it
    return timed(partial(filled, X)).median


@benchmark
def imputer_scale(run: Run) -> Iterator[Row]:
    """`fit` and `transform` of 1,000,000 x 50 on one thread, and of a tenth of the rows."""
    n_rows = run.size(1_000_000, quick=2000)
    short, long = (footprint(fill_long_table, n) for n in (n_rows // 10, n_rows))
    yield Row("Peak memory in MB, with the table and the result", long.peak, below(2000))
    note = f"{long.result:.1f} s over {short.result:.1f} s"
    yield Row("Time for ten times the rows", long.result / short.result, at_most(12), note)
