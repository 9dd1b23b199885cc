"""``bayesmf fit VIDEO --model incremental-robust``, which holds only a few frames at a time."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..io._images import video_batches
from ..io._options import ReadOptions
from ..io._read import find_format
from .console import Console
from .folder import OutputFolder
from .job import Job
from .manifest import MODEL, REPORT, SUMMARY
from .model_notes import save_model
from .pictures import Pictures, image_grid
from .preprocessing import Preprocessing
from .summary import common_summary, plain_json, write_summary
from .tables import CsvFile


def can_stream(arguments: Namespace, options: ReadOptions) -> bool:
    """Whether the job is a video for the robust stream, with no flag that needs all its frames."""
    return (
        arguments.model == "incremental-robust"
        and find_format(arguments.file)[0] == "video"
        and replace(options, on_disk=bool(options.on_disk)) == ReadOptions(censored=True)
        and arguments.std is None
    )


def _learn_and_write(
    model: Any, arguments: Namespace, options: ReadOptions, console: Console, folder: Path
) -> tuple[Job, int]:
    """Return the job of the last batch, and the number of outlying pixels in all of them."""
    preprocessing, n_outliers = Preprocessing(arguments.floor, arguments.log), 0
    samples = CsvFile(folder / "samples.csv", ["sample", "n_outliers", "outlier_share"])
    with tqdm(unit=" frames", leave=False, disable=not console.shows_progress) as bar:
        for batch, bar.total in video_batches(arguments.file, console.note):
            batch, layout = preprocessing.apply(batch, None), batch._image
            assert layout is not None
            if arguments.outlier_grid in (None, "image") and model.noise != "gaussian":
                model.set_params(outlier_grid=image_grid(batch))
            model.partial_fit(batch.values)
            backgrounds = preprocessing.undo(model.reconstruct(batch.values))
            probability = np.nan_to_num(model.outlier_probability(batch.values))
            pictures = Pictures(folder, batch, layout)
            pictures.add_frames(slice(None), backgrounds, probability)
            pixels = probability.reshape(len(probability), layout.n_planes, -1).max(axis=1)
            counts = (pixels > arguments.outlier_threshold).sum(axis=1)
            samples.append([batch.samples], np.column_stack([counts, counts / pixels.shape[1]]))
            n_outliers += int(counts.sum())
            bar.update(len(counts))
    pictures.add_components(model.component_names_, model.components_)
    return Job(arguments, console, options, model, batch, batch.values, preprocessing), n_outliers


def fit_video(
    model: Any, arguments: Namespace, options: ReadOptions, console: Console, output: OutputFolder
) -> None:
    """Each frame's background and mask are written just after it is learned."""
    output.require_free(["reconstruction", "outliers", "components", "samples.csv", MODEL, SUMMARY])
    with output.writing() as folder:
        with console.listening_to_model():
            job, n_outliers = _learn_and_write(model, arguments, options, console, folder)
        job.matrix = replace(job.matrix, samples=job.matrix.samples[:0])  # they are only the last
        save_model(job, folder / MODEL)
        n_frames, (height, width, *_) = model.n_samples_seen_, job.matrix.image_shape or (0, 0)
        summary = common_summary(job, folder)
        summary["files"].remove(REPORT)
        summary |= {"n_samples": n_frames, "n_components": model.n_components_}
        write_summary(folder, plain_json({**summary, "n_outliers": n_outliers}))
    console.say(f"Read {n_frames:,} frames of {width} x {height} pixels")
    console.say(f"Rank of the background: {model.n_components_}")
    console.say(f"Foreground: {n_outliers / (n_frames * height * width):.1%} of the pixels")
    console.print_warnings()
    console.say(
        f"Saved the backgrounds in {output.path / 'reconstruction'}, and the masks in "
        f"{output.path / 'outliers'}"
    )
