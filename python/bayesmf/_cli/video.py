"""``bayesmf fit VIDEO --model incremental-robust``, which holds only a few frames at a time."""

from argparse import Namespace
from array import array
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from tqdm import tqdm

from ..io._images import video_batches
from ..io._options import ReadOptions
from ..io._read import find_format
from .console import Console
from .figures import figure, of_images
from .folder import OutputFolder
from .job import Job
from .manifest import MODEL, REPORT, SUMMARY
from .model_notes import save_model
from .page import render_page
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


@dataclass
class _Foreground:
    """What the report shows: each frame's number of foreground pixels, and the fullest frame."""

    counts: array = field(default_factory=lambda: array("q"))
    most: int = -1
    fullest: dict[str, np.ndarray] = field(default_factory=dict)  # its pictures, by title

    def add(self, counts: np.ndarray, *pictures: np.ndarray) -> None:
        if counts[row := int(counts.argmax())] > self.most:
            titles = f"Frame {len(self.counts) + row + 1}", "Background", "Mask"
            self.most = counts[row]
            self.fullest = {
                t: rows[row : row + 1] for t, rows in zip(titles, pictures, strict=True)
            }
        self.counts.extend(counts.tolist())


def _learn_and_write(
    model: Any, arguments: Namespace, options: ReadOptions, console: Console, folder: Path
) -> tuple[Job, _Foreground]:
    """Return the job of the last batch, and what was found in all of them."""
    preprocessing, found = Preprocessing(arguments.floor, arguments.log), _Foreground()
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
            found.add(counts, preprocessing.undo(batch.values), backgrounds, 255 * probability)
            bar.update(len(counts))
    pictures.add_components(model.component_names_, model.components_)
    return Job(arguments, console, options, model, batch, batch.values, preprocessing), found


def _report(job: Job, found: _Foreground, summary: dict[str, Any]) -> str:
    layout = job.matrix._image
    assert layout is not None
    height, width = layout.shape[:2]
    shares = np.array(found.counts) / (height * width)

    def draw(ax: Axes) -> None:
        ax.plot(np.arange(1, len(shares) + 1), 100 * shares)
        ax.set(xlabel="Frame", ylabel="Foreground, % of the pixels", ylim=0)

    return render_page(
        "video.html",
        job=job,
        summary=summary,
        size=f"{width} x {height}",
        share=shares.mean(),
        pictures=of_images(found.fullest, layout, (0, 255)),
        timeline=figure(draw),
    )


def fit_video(
    model: Any, arguments: Namespace, options: ReadOptions, console: Console, output: OutputFolder
) -> None:
    """Each frame's background and mask are written just after it is learned."""
    pictures = "reconstruction", "outliers", "components"
    output.require_free([*pictures, "samples.csv", MODEL, SUMMARY, REPORT])
    with output.writing() as folder:
        with console.listening_to_model():
            job, found = _learn_and_write(model, arguments, options, console, folder)
        job.matrix = replace(job.matrix, samples=job.matrix.samples[:0])  # they are only the last
        save_model(job, folder / MODEL)
        n_frames, (height, width, *_) = model.n_samples_seen_, job.matrix.image_shape or (0, 0)
        summary = common_summary(job, folder)
        n_outliers = sum(found.counts)
        summary |= {"n_samples": n_frames, "n_components": model.n_components_}
        summary = plain_json({**summary, "n_outliers": n_outliers})
        page = _report(job, found, summary)
        (folder / REPORT).write_text(page, encoding="utf-8", errors="replace")
        write_summary(folder, summary)
    console.say(f"Read {n_frames:,} frames of {width} x {height} pixels")
    console.say(f"Rank of the background: {model.n_components_}")
    console.say(f"Foreground: {n_outliers / (n_frames * height * width):.1%} of the pixels")
    console.print_warnings()
    console.say(
        f"Saved the backgrounds in {output.path / 'reconstruction'}, and the masks in "
        f"{output.path / 'outliers'}. Open {output.path / REPORT}"
    )
