"""`BayesianImputer` on tables with categories, and on time series."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from joblib import Memory
from scipy import stats

from benchmarks.harness import Row, Run, Skipped, at_least, at_most, benchmark, between
from benchmarks.held_out import NEAR_95
from benchmarks.imputation import imputer, pooled_slope
from benchmarks.imputation_peers import dynamic_factors, miss_forest
from benchmarks.models import Matrix, mean
from benchmarks.timing import timed

MIXED = ("bfi", "cars93", "credit", "penguins", "soybean", "wage")


def mixed_table(run: Run, name: str) -> pd.DataFrame:
    if run.data is None or not (path := run.data / f"mixed_{name}.csv.gz").is_file():
        raise Skipped(f"needs --data DIR, a folder with mixed_{name}.csv.gz")
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    return frame.iloc[:: run.size(1, quick=4), : run.size(None, quick=5)]


def mixed_errors(truth: pd.DataFrame, hidden: Matrix, filled: pd.DataFrame) -> list[float]:
    """The share of levels wrong, and for columns of over 10 numbers the RMSE over the mean's."""
    wrong, ratios = [], []
    for cells, (name, column) in zip(hidden.T, truth.items(), strict=True):
        if not pd.api.types.is_numeric_dtype(column):
            wrong.append(mean((filled[name] != column)[cells]))
        elif column.nunique() > 10:
            fills = filled[name], column[~cells].mean()
            ours, of_mean = (mean(np.square(fill - column)[cells]) for fill in fills)
            ratios.append(np.sqrt(ours / of_mean))
    return [mean(np.array(own)) if own else np.nan for own in (wrong, ratios)]


@benchmark
def imputer_categories(run: Run) -> Iterator[Row]:
    """Six tables of numbers and text with a fifth hidden, in three splits, against missForest with
    30 trees. Means over columns, then tables. The levels' chances are put in ten bins.
    """
    errors, seconds, chances, outcomes = [], [], [], []
    for seed in range(run.size(3, quick=1)):
        for name in MIXED:
            truth = mixed_table(run, name)
            hidden = (np.random.default_rng(seed).random(truth.shape) < 0.2) & truth.notna().values
            table, model = truth.mask(hidden), imputer().set_output(transform="pandas")
            ours = timed(partial(model.fit_transform, table))
            theirs = timed(partial(miss_forest, table, run.size(30, quick=2)))
            errors.append([mixed_errors(truth, hidden, one.result) for one in (ours, theirs)])
            seconds.append((ours.median, theirs.median))
            for column in model.categories_:
                cells = hidden[:, truth.columns.get_loc(column)]
                found = model.level_probabilities(table, column)[cells]
                chances += list(found.to_numpy().ravel())
                outcomes += list((truth[[column]].values[cells] == found.columns.values).ravel())
    (wrong, ratio), (their_wrong, their_ratio) = np.nanmean(errors, axis=0)
    yield Row("Levels wrong", wrong, at_most(their_wrong), f"missForest {their_wrong:.3f}")
    yield Row(
        "Numbers' RMSE over the mean's", ratio, at_most(0.714), f"missForest {their_ratio:.3f}"
    )
    total, their_total = np.sum(seconds, axis=0)
    yield Row(
        "missForest's time over ours", their_total / total, at_least(5), f"ours {total:.1f} s"
    )
    gaps = pd.Series(np.subtract(outcomes, chances)).groupby(
        np.minimum(np.array(chances) // 0.1, 9)
    )
    yield Row("Worst bin's frequency less its chance", gaps.mean().abs().max(), at_most(0.05))


@benchmark
def imputer_rubin_category(run: Run) -> Iterator[Row]:
    """An effect of 1 for a level of three, in a regression with a related number and unit noise,
    from 300 rows in which 30% of the levels are missing, pooled over 20 draws. 400 tables.
    """
    results = []
    for seed in range(run.size(400, quick=3)):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=300)
        level = np.digitize(z + 1.5 * rng.normal(size=300), [-0.6, 0.8])
        y = np.array([0, 1, -0.5])[level] + 0.5 * z + rng.normal(size=300)
        X = np.column_stack([np.where(rng.random(300) < 0.3, np.nan, level), z, y])
        draws = imputer(categorical=[0]).fit(X).sample(X, 20)
        results.append(pooled_slope(np.dstack([draws[..., :1] == [1, 2], draws[..., 1:]])))
    effects, reaches = np.array(results).T
    note = f"effects {effects.mean():.3f} ± {effects.std():.3f}, half-width {reaches.mean():.3f}"
    yield Row("95% coverage", mean(abs(effects - 1) <= reaches), NEAR_95, note)


def gaps_of(shape: tuple[int, int]) -> Iterator[tuple[str, Matrix]]:
    rng, (n, width) = np.random.default_rng(0), shape
    yield "cells", rng.random(shape) < 0.2
    yield "outages", np.repeat(rng.random((n // 24, width)) < 0.2, 24, axis=0)
    yield "blackouts", np.repeat(rng.random((n // 6, 1)) < 0.1, 6, axis=0) & np.ones(width, bool)


@benchmark
def imputer_series(run: Run) -> Iterator[Row]:
    """The last 2400 hours of two sets of sensors. Hidden are 20% of the cells, 20% of single
    sensors' days, or 10% of all sensors' six-hour runs. The mean absolute error in column
    deviations, over that of the better of DynamicFactorMQ with 3 factors and linear interpolation.
    """
    factors, ratios = Memory(run.output / "peers", verbose=0).cache(dynamic_factors), []
    for name in "airquality", "beijing":
        X = run.load(f"series_{name}")["X"][-run.size(2400, quick=240) :].astype(float)
        for kind, gaps in gaps_of(X.shape):
            table, hidden = np.where(gaps, np.nan, X), gaps & np.isfinite(X)
            model = imputer(time_series=True, keep_empty_features=True).fit(table)
            line = pd.DataFrame(table).interpolate(limit_direction="both").to_numpy()
            fills = model.transform(table), line, line if run.quick else factors(table)
            ours, *theirs = (mean((abs(f - X) / np.nanstd(X, axis=0))[hidden]) for f in fills)
            ratios.append(ours / min(theirs))
            note = f"{ours:.3f}; line {theirs[0]:.3f}, factors {theirs[1]:.3f}"
            yield Row(f"{name}, {kind}", ratios[-1], at_most(1), note)
            lower, upper = model.predict_interval(table)
            covered = mean(((lower <= X) & (upper >= X))[hidden])
            yield Row(f"{name}, {kind}: 95% coverage", covered, between(0.91, 0.98))
    yield Row("Geometric mean", stats.gmean(ratios), at_most(0.83))


@benchmark
def imputer_traffic(run: Run) -> Iterator[Row]:
    """The RMSE of car parks' occupancy with 40% of the cells hidden, or of the car parks' days."""
    data, width = run.load("traffic_birmingham"), run.size(None, quick=3)
    X = data["X"][:, :width].astype(float)
    for mask, target in ("hide_rm40", 19), ("hide_nm40", 57):
        hidden = data[mask][:, :width] & np.isfinite(X)
        filled = imputer(time_series=True).fit_transform(np.where(hidden, np.nan, X))
        yield Row(mask, np.sqrt(mean((filled - X)[hidden] ** 2)), at_most(target))
