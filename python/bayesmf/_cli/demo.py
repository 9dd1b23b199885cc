"""``bayesmf demo``: restore a picture that has text over it and pixels knocked out."""

import time
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

import bayesmf

from ..datasets import make_picture
from .console import Console
from .folder import OutputFolder

_PICTURE, _MARK = "demo.png", "bayesmf demo"
_GAP, _TITLE_HEIGHT = 12, 40
# A palette keeps the file small: shades of grey, then the colour of a missing pixel.
_N_GREYS = 26
_WHITE, _MISSING = _N_GREYS - 1, _N_GREYS
_MISSING_COLOR = (0, 114, 178)


class _DemoFolder(OutputFolder):
    """A demo writes no summary, so its picture carries a mark instead."""

    def earlier_files(self) -> dict[str, bool]:
        with suppress(OSError), Image.open(self.path / _PICTURE) as image:
            return {_PICTURE: True} if image.info.get("Software") == _MARK else {}
        return {}


def _truncated_svd(X: np.ndarray, rank: int) -> np.ndarray:
    """An SVD that is told the rank, and fills in the missing values from its own fit."""
    missing = np.isnan(X)
    fitted = np.full(X.shape, np.nanmean(X))
    for _ in range(10):
        left, values, right = np.linalg.svd(np.where(missing, fitted, X), full_matrices=False)
        fitted = left[:, :rank] * values[:rank] @ right[:rank]
    return fitted


def _save_panels(path: Path, panels: dict[str, np.ndarray]) -> None:
    """Save four titled pictures, with values from 0 to 1 or NaN, two by two."""
    height, width = next(iter(panels.values())).shape
    step_x, step_y = width + _GAP, height + _TITLE_HEIGHT
    sheet = Image.new("L", (2 * step_x + _GAP, 2 * step_y + _GAP), _WHITE)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(size=21)
    for number, (title, values) in enumerate(panels.items()):
        x, y = _GAP + number % 2 * step_x, _TITLE_HEIGHT + number // 2 * step_y
        shades = np.where(np.isnan(values), _MISSING, np.rint(np.clip(values, 0, 1) * _WHITE))
        sheet.paste(Image.fromarray(shades.astype(np.uint8)), (x, y))
        pen.text((x, y - 9), title, fill=0, font=font, anchor="ls")
    greys = np.linspace(0, 255, _N_GREYS).round().astype(int).repeat(3).tolist()
    sheet.putpalette([*greys, *_MISSING_COLOR])
    info = PngInfo()
    info.add_text("Software", _MARK)
    sheet.save(path, optimize=True, pnginfo=info)


def run(arguments: Namespace) -> None:
    console = Console()
    folder = _DemoFolder(arguments.output, force=True)
    folder.require_free([_PICTURE])
    problem = make_picture(random_state=0)
    X, truth, text = problem.X, problem.truth, np.asarray(problem.outliers)
    missing = np.isnan(X)
    console.say(
        f"A {X.shape[0]} x {X.shape[1]} picture: text covers {text.mean():.0%} of the pixels, "
        f"and {missing.mean():.0%} are missing."
    )

    start = time.perf_counter()
    model = bayesmf.RobustMF(random_state=0, verbose=int(console.shows_progress))
    with console.listening_to_model():
        restored = model.fit(X).reconstruct()
        probability = np.nan_to_num(model.outlier_probability(X))
    seconds = time.perf_counter() - start
    rank = problem.components.shape[0]
    svd = _truncated_svd(X, rank)
    ours, theirs = (np.linalg.norm(Y - truth) / np.linalg.norm(truth) for Y in (restored, svd))

    panels = {
        "Input: text on top, missing pixels in blue": X,
        f"SVD, told the rank: error {theirs:.1%}": svd,
        f"Recovered by bayesmf: error {ours:.1%}": restored,
        "The outliers that bayesmf found": probability,
    }
    with folder.writing() as scratch:
        _save_panels(scratch / _PICTURE, panels)
    flagged = probability > 0.5
    console.say(f"RobustMF found rank {model.n_components_} (true: {rank}) in {seconds:.1f} s.")
    console.say(
        f"It flags {flagged[text].mean():.1%} of the text as outliers, "
        f"and {flagged[~text & ~missing].mean():.1%} of the other pixels."
    )
    console.say("Relative error to the undamaged picture:")
    console.say(f"  bayesmf             {ours:.4f}\n  SVD, told the rank  {theirs:.4f}")
    console.print_warnings()
    console.say(f"Saved {folder.path / _PICTURE}")
