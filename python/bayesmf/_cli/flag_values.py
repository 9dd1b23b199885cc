"""Parsers for the values of flags. A converter refuses a value by returning NaN."""

import argparse
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any


def checked(convert: Callable[[str], Any], rule: str, *words: str) -> Callable[[str], Any]:
    """An argument type that takes `words` as they are, and states its rule when it fails."""

    def parse_value(text: str) -> Any:
        try:
            value = text if text in words else convert(text)
        except ValueError:
            value = math.nan
        if isinstance(value, float) and not math.isfinite(value):
            raise argparse.ArgumentTypeError(f"{text!r} is not {rule}")
        return value

    return parse_value


def grid(text: str) -> tuple[int, int]:
    height, width = map(int, text.lower().split("x"))
    return height, width


def probability(text: str) -> float:
    return float(text) if 0 <= float(text) < 1 else math.nan


def number_or_file(text: str) -> float | Path:
    return Path(text) if Path(text).is_file() else float(text)


def positive(text: str) -> float:
    return int(text) if int(text) > 0 else math.nan


def on_or_off(text: str) -> float:
    return {"on": True, "off": False}.get(text, math.nan)


def address(text: str) -> str | float:
    return text if re.fullmatch(r"((tcp|tls)://)?[^/\s]+:\d+", text) else math.nan


def model_file(text: str) -> Path:
    return Path(text, "model.npz") if Path(text).is_dir() else Path(text)


def separator(text: str) -> str:
    return {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)


WHOLE: dict[str, Any] = {"type": checked(int, "a whole number"), "metavar": "N"}
NUMBER: dict[str, Any] = {"type": checked(float, "a number"), "metavar": "X"}
FILE: dict[str, Any] = {"type": Path, "metavar": "FILE"}
PRIOR = {"type": checked(number_or_file, "a number or a file", "auto"), "metavar": "X|FILE"}
