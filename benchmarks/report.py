"""A benchmark's rows as Markdown, with the machine that they were measured on."""

import os
import platform
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import sklearn
from threadpoolctl import threadpool_info

from benchmarks.harness import Row

TABLE_HEAD = "| Figure | Value | Target | Result | Notes |\n|---|--:|---|---|---|"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def listing(values: Iterable[tuple[str, float]]) -> str:
    return ", ".join(f"{name} {number(value)}" for name, value in values)


def table_line(row: Row) -> str:
    value = "" if row.value is None else number(row.value)
    cells = row.label, value, row.target.text if row.target else "", row.verdict, row.note
    escaped = (" ".join(cell.split()).replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(escaped)} |"


def describe_machine() -> str:
    libraries = {
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture', 'unknown')} kernel)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    return (
        f"{_processor()}, {os.cpu_count()} cores, {platform.system()}. "
        f"Python {platform.python_version()}, NumPy {np.__version__}, "
        f"scikit-learn {sklearn.__version__}. BLAS: {', '.join(sorted(libraries)) or 'unknown'}. "
        "One thread unless stated."
    )


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
