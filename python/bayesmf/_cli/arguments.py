"""The commands and their flags. This imports nothing heavy, so that ``--help`` is instant."""

import argparse
import math
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from .flag_values import (
    NUMBER,
    WHOLE,
    address,
    checked,
    model_file,
    number_or_file,
    positive,
    probability,
    separator,
)
from .model_flags import MODEL_FLAGS, MODELS

MAX_RECONSTRUCTION_CELLS = 10_000_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayesmf: error: {message}. See '{self.prog} --help'.\n")


def _add_model_flag(group: Any, name: str) -> None:
    flag, text, parsing = MODEL_FLAGS[name]
    spellings = dict.fromkeys([flag, "--" + name.replace("_", "-")])
    group.add_argument(*spellings, dest=name, help=text, **parsing)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="CSV, TSV, Excel, Parquet, .npy, .npz, .mat, GCT, Matrix Market, H5AD, HDF5, "
        "Zarr, an image, a TIFF stack, a video, a 10x folder or a folder of images",
    )
    add = parser.add_argument_group(
        "reading (the layout is found where no flag gives it)"
    ).add_argument
    switch = argparse.BooleanOptionalAction
    add("--transpose", action=switch, help="the samples are in columns (GCT and 10x need no flag)")
    add("--sep", type=separator, metavar="CHAR", help="separator: a character, 'tab' or 'space'")
    add("--decimal", choices=(".", ","), metavar="MARK", help="decimal mark: '.' or ','")
    add("--encoding", metavar="NAME", help="of text that is not UTF-8, such as cp1252 or utf-16")
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add("--na-values", metavar="WORD", help="more words or numbers that mean missing", **several)
    add("--as-data", metavar="WORD", help="numbers like -999, or labels, that are data", **several)
    add("--drop", metavar="COLUMN", help="columns to leave out, by name or number", **several)
    add("--columns", metavar="PATTERN", help="keep only these, like 'LFQ intensity *'", **several)
    add(
        "--long",
        nargs=3,
        metavar=("ROW", "COLUMN", "VALUE"),
        help="the table lists one cell on each line, in these columns; other cells are missing",
    )
    add("--header", action=switch, help="whether a row names the columns")
    add("--labels", metavar="COLUMN", help="the column that names the rows")
    add(
        "--no-labels", dest="labels", action="store_const", const=False, help="no column names them"
    )
    add("--skip-rows", help="lines to ignore at the top", **WHOLE)
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--key", metavar="NAME", help="the array of an .npz, .mat, HDF5 or Zarr file; H5AD's layer")
    add("--feature-type", metavar="TYPE", help="of 10x, like 'Gene Expression'", **several)
    add("--bands-first", action=switch, help="a 3-D array has its bands on the first axis")
    add(
        "--on-disk",
        action=switch,
        help="read .npy, HDF5, Zarr or H5AD in blocks, again in each iteration (default: if large)",
    )


def _add_more_files(parser: argparse.ArgumentParser) -> None:
    text = "further tables of the same samples, such as other assays; each file is a view"
    parser.add_argument("more_files", type=Path, nargs="*", default=[], metavar="FILE", help=text)


def _add_writing(parser: argparse.ArgumentParser, of_factors: bool = True) -> None:
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="folder for the results")
    add("--force", action="store_true", help="replace the files of an earlier result, no others")
    add("-q", "--quiet", action="store_true", help="print only warnings and errors")
    if not of_factors:
        return
    add(
        "--reconstruction",
        choices=("auto", "always", "never"),
        default="auto",
        help=f"write reconstruction.csv (auto: up to {MAX_RECONSTRUCTION_CELLS:,} cells)",
    )
    add(
        "--outlier-threshold",
        type=checked(probability, "a probability below 1"),
        default=0.5,
        metavar="P",
        help="list the cells whose outlier probability is above this (default: 0.5)",
    )
    add("--color-by", metavar="COLUMN", help="colour the report's samples by this annotation")


def _add_filling(group: Any) -> None:
    group.add_argument(
        "--level",
        type=checked(lambda text: probability(text) or math.nan, "between 0 and 1, as 0.95 is"),
        default=0.95,
        metavar="P",
        help="the chance that a missing value lies in its interval (default: 0.95)",
    )
    group.add_argument(
        "--draws",
        type=checked(positive, "a whole number above 0"),
        metavar="N",
        help="also write N tables with random fills, for multiple imputation",
    )
    group.add_argument(
        "--time",
        nargs="?",
        const=True,
        metavar="COLUMN",
        help="the rows are a time series, at the times in COLUMN (default: the first column of "
        "dates, or else equal steps)",
    )


def _add_keep_data(group: Any) -> None:
    group.add_argument(
        "--keep-data",
        action="store_true",
        help="let model.npz keep the samples' values, labels and scores (default: none of them)",
    )


def _add_std(group: Any) -> None:
    group.add_argument(
        "--std",
        type=checked(number_or_file, "a number or a file"),
        metavar="FILE",
        help="each cell's standard deviation, laid out as the data are",
    )


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        import bayesmf

        print(f"bayesmf {bayesmf.__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="bayesmf",
        description="Bayesian matrix factorization for real, messy matrices.",
        epilog="Try 'bayesmf demo', then 'bayesmf fit data.csv -o out'.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, text: str, usage: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=text, description=text, usage=f"%(prog)s {usage}", allow_abbrev=False
        )

    demo = command("demo", "Restore a damaged picture.", "[-o DIR] [--force]")
    demo.add_argument(
        "-o", "--output", type=Path, default=Path("demo"), metavar="DIR", help="default: demo"
    )
    demo.add_argument("--force", action="store_true", help="not needed to replace an earlier demo")

    fit = command(
        "fit",
        "Fit a model to a file; write tables and a report.",
        "FILE [FILE ...] -o DIR [options]",
    )
    _add_writing(fit)
    _add_reading(fit)
    _add_more_files(fit)
    add = fit.add_argument_group("preprocessing (saved with the model)").add_argument
    add("--floor", help="raise smaller values to this one", **NUMBER)
    add("--log", action="store_true", help="then fit log(1 + x), the natural logarithm")
    model = fit.add_argument_group("model")
    model.add_argument(
        "--model",
        choices=MODELS,
        default="robust",
        help="robust (default): any sign, with outliers; nmf: non-negative parts; "
        "counts: nmf of raw counts; incremental: nmf in one pass over the rows; "
        "incremental-robust: robust in one pass, for video and sensors",
    )
    for name in MODEL_FLAGS:
        _add_model_flag(model, name)
    _add_std(model)
    _add_keep_data(model)
    model.add_argument(
        "--covariates",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="columns such as batch or age, whose effects are learned beside the components; "
        "for counts, only categories",
    )
    fit.add_argument_group("checks").add_argument(
        "--stability",
        type=checked(
            lambda text: int(text) if int(text) > 1 else math.nan, "a whole number above 1"
        ),
        metavar="N",
        help="refit N times (20 is usual) to find which components come back, and their intervals",
    )
    add = fit.add_argument_group("Dask cluster").add_mutually_exclusive_group().add_argument
    add(
        "--scheduler",
        type=checked(address, "an address like tcp://HOST:8786"),
        metavar="ADDRESS",
        help="fit on the cluster that runs there",
    )
    add(
        "--workers",
        type=checked(positive, "a whole number above 0"),
        metavar="N",
        help="start N worker processes, which listen on loopback only",
    )

    impute = command("impute", "Fill in missing values, with intervals.", "FILE -o DIR [options]")
    _add_writing(impute, of_factors=False)
    _add_reading(impute)
    filling = impute.add_argument_group("filling")
    _add_filling(filling)
    filling.add_argument(
        "--period",
        nargs="+",
        type=checked(positive, "a whole number of rows, or 'none'", "none"),
        metavar="N",
        help="the lengths of a time series' cycles in rows, or none (default: found from the data)",
    )
    filling.add_argument(
        "--categorical",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="further columns to fill with one of their own values, as those of text are",
    )
    _add_keep_data(filling)
    filling.add_argument(
        "--log", action="store_true", help="model log(1 + x), but write values in the file's units"
    )
    for name in "detection_limits", "missingness", "n_jobs", "random_state":
        _add_model_flag(filling, name)

    apply = command(
        "apply", "Apply a saved model to new samples.", "MODEL FILE [FILE ...] -o DIR [options]"
    )
    apply.add_argument(
        "model_file", type=model_file, metavar="MODEL", help="the model.npz of a fit"
    )
    _add_writing(apply)
    _add_reading(apply)
    _add_more_files(apply)
    apply.add_argument(
        "--allow-absent", action="store_true", help="treat features that FILE lacks as missing"
    )
    _add_std(apply)
    _add_model_flag(apply, "n_jobs")
    _add_filling(apply.add_argument_group("with the model of 'bayesmf impute'"))
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The parsed flags, and `command_line` as it was typed."""
    arguments = build_parser().parse_args(argv or ["--help"])
    arguments.command_line = shlex.join(["bayesmf", *argv])
    return arguments
