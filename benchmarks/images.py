"""Text on a picture, shadows on faces and cars on a road. Each writes pictures to look at."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.metrics import precision_recall_curve, roc_auc_score

from benchmarks import peers
from benchmarks.harness import Row, Run, above, at_least, at_most, below, benchmark
from benchmarks.models import Matrix, describe_fit, mean, relative_error, robust_mf
from benchmarks.timing import timed

FOREGROUND, NOT_SCORED = 255, 170


def save_sheet(path: Path, rows: Sequence[Matrix], shape: Sequence[int]) -> None:
    """Save a PNG with a line for each matrix, whose rows are pictures with values from 0 to 255."""
    sheet = np.block([[picture.reshape(shape) for picture in row] for row in rows])
    Image.fromarray(np.nan_to_num(sheet).clip(0, 255).astype(np.uint8)).save(path)


def shrink(pictures: Matrix, shape: Sequence[int], factor: int) -> tuple[Matrix, tuple[int, int]]:
    """Average square blocks of pixels, and return the pictures with their new shape."""
    height, width = int(shape[0]) // factor, int(shape[1]) // factor
    blocks = pictures.reshape(len(pictures), height, factor, width, factor)
    return blocks.mean(axis=(2, 4)).reshape(len(pictures), -1), (height, width)


@benchmark
def text_removal(run: Run) -> Iterator[Row]:
    """A 256 x 256 picture of rank 10, scaled by (p - 128) / 128, whose text is replaced by
    U(-0.5, 1.5). At most 20 components, mean of 3 draws. RE is the relative error to the clean
    picture, and AUC scores the absolute residual against the text. The ALAMF paper has 0.0671 and
    0.9956.
    """
    data = run.load("text_removal_256")
    clean, text = (data["clean"] - 128.0) / 128, data["outlier_mask"]
    rng = np.random.default_rng(0)
    draws = [
        np.where(text, rng.uniform(-0.5, 1.5, text.shape), (data["X"] - 128.0) / 128)
        for _ in range(run.size(3, quick=1))
    ]
    pictures = [draws[0], clean]
    for option, value, error_target, area_target in (
        ("noise", "alamf", at_most(0.08), at_least(0.995)),
        ("outlier_grid", "matrix", at_most(0.067), None),
    ):
        models = [robust_mf(max_components=20, **{option: value}).fit(X) for X in draws]
        estimates = [model.reconstruct() for model in models]
        errors = [relative_error(estimate, clean) for estimate in estimates]
        areas = [roc_auc_score(text.ravel(), abs(r).ravel()) for r in np.subtract(draws, estimates)]
        yield Row(f'RE, `{option}="{value}"`', mean(errors), error_target, describe_fit(models[0]))
        yield Row(f'AUC, `{option}="{value}"`', mean(areas), area_target)
        pictures.append(estimates[0])
    save_sheet(run.output / "text_removal.png", [128 * np.array(pictures) + 128], clean.shape)


@benchmark
def faces(run: Run) -> Iterator[Row]:
    """Two faces of Yale B under 64 lights, with `RobustMF()`. Look at
    `faces_*.png`, whose lines are the input, the fit and the absolute residual: shadows and
    highlights should be gone and the face kept.
    """
    data = run.load("yaleb")
    for person in np.unique(data["y"]):
        X, shape = shrink(data["X"][data["y"] == person], data["shape"], run.size(1, quick=6))
        model = robust_mf()
        timing = timed(partial(model.fit, X))
        estimate = model.reconstruct()
        lines = [pictures[::6] for pictures in (X, estimate, abs(X - estimate))]
        save_sheet(run.output / f"faces_{person + 1}.png", lines, shape)
        yield Row(f"Face {person + 1}: seconds", timing.median, note=describe_fit(model))


@benchmark
def corrupted_faces(run: Run) -> Iterator[Row]:
    """16 images of each face at 48 x 42, with 10% salt and pepper and some pixels missing.
    Relative error of `RobustMF(8, noise="alamf")` to the uncorrupted images. The target is that of
    a rank-8 SVD, with missing values filled once or repeatedly, whichever is better. In
    `corrupted_faces_*.png` the first line is uncorrupted; then come the input, our fit and the SVD
    at each level.
    """
    data = run.load("yaleb")
    rng = np.random.default_rng(0)
    for person in np.unique(data["y"]):
        chosen = data["alamf_subset"] & (data["y"] == person)
        clean, shape = shrink(data["X"][chosen], data["shape"], 4)
        lines = [clean]
        for missing in run.size([0, 0.1, 0.2, 0.3], quick=[0.3]):
            lot = rng.random(clean.shape)
            X = np.select([lot < 0.05, lot < 0.1, lot < 0.1 + missing], [0, 255, np.nan], clean)
            model = robust_mf(8, noise="alamf").fit(X)
            estimate = model.reconstruct()
            svds = [peers.svd(X, 8, refills) for refills in (0, 3, 20)]
            svd_errors = [relative_error(svd, clean) for svd in svds]
            label = f"Face {person + 1}, {missing:.0%} missing"
            error = relative_error(estimate, clean)
            yield Row(label, error, below(min(svd_errors)), describe_fit(model))
            lines += [X, estimate, svds[np.argmin(svd_errors)]]
        save_sheet(run.output / f"corrupted_faces_{person + 1}.png", lines, shape)


def best_f_measure(residual: Matrix, labels: Matrix) -> float:
    scored = labels != NOT_SCORED
    precision, recall, _ = precision_recall_curve(
        labels[scored] == FOREGROUND, abs(residual[scored]).astype(np.float32)
    )
    return float(np.max(2 * precision * recall / np.maximum(precision + recall, 1e-300)))


@benchmark
def highway(run: Run) -> Iterator[Row]:
    """`RobustMF()` on all 411 frames of 120 x 160 pixels, and on every second one. The F-measure is
    that of the absolute residual against the labelled cars, at its best threshold.
    """
    data = run.load("highway")
    for every in run.size([1, 2], quick=[30]):
        X, labels = data["X"][::every].astype(float), data["groundtruth"][::every]
        model = robust_mf().fit(X)
        score = best_f_measure(X - model.reconstruct(), labels)
        yield Row(f"{len(X)} frames: F-measure", score, at_least(0.87), describe_fit(model))
        median_frame = best_f_measure(X - np.median(X, axis=0), labels)
        yield Row(f"{len(X)} frames: F-measure of the median frame", median_frame)


@benchmark
def highway_grid(run: Run) -> Iterator[Row]:
    """`RobustMF(outlier_grid=(60, 80))` on every third frame at half size. The target is the median
    frame's F-measure. The lines of `highway_grid.png` are input, fit, absolute residual and labels.
    """
    data = run.load("highway")
    every, factor = run.size((3, 2), quick=(10, 4))
    X, shape = shrink(data["X"][::every], data["shape"], factor)
    labels = data["groundtruth"].reshape(-1, *data["shape"])[::every, ::factor, ::factor]
    labels = labels.reshape(X.shape)
    model = robust_mf(outlier_grid=shape).fit(X)
    estimate = model.reconstruct()
    median_frame = best_f_measure(X - np.median(X, axis=0), labels)
    score = best_f_measure(X - estimate, labels)
    yield Row("F-measure", score, above(median_frame), describe_fit(model))
    yield Row("F-measure of a rank-2 SVD", best_f_measure(X - peers.svd(X, 2), labels))
    lines = [pictures[:: len(X) // 10] for pictures in (X, estimate, abs(X - estimate), labels)]
    save_sheet(run.output / "highway_grid.png", lines, shape)
