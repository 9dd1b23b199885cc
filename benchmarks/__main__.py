"""Run benchmarks, and print and save a Markdown table for each."""

import argparse
import importlib
import inspect
import pkgutil
import sys
import time
import traceback
import warnings
from collections import Counter
from itertools import chain
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.harness import REGISTRY, Row, Run, Skipped
from benchmarks.report import TABLE_HEAD, describe_machine, table_line

PACKAGE = Path(__file__).parent


def discover() -> dict[str, list[str]]:
    """Import every module, and return the names of the benchmarks in each."""
    for module in pkgutil.iter_modules([str(PACKAGE)]):
        if not module.name.startswith("_"):
            importlib.import_module(f"benchmarks.{module.name}")
    groups: dict[str, list[str]] = {"real_data": []}  # which runs first
    for name, function in REGISTRY.items():
        groups.setdefault(function.__module__.rpartition(".")[2], []).append(name)
    return groups


def parse_arguments(groups: dict[str, list[str]]) -> tuple[list[str], Run]:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=f"{__doc__}\nExits with 1 if one fails to run, not if it misses a target.",
        epilog="groups and their benchmarks:\n"
        + "\n".join(f"  {group}: {' '.join(names)}" for group, names in groups.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="benchmarks or groups (default: all)")
    add("--data", type=Path, metavar="DIR", help="the folder of real data sets")
    add("--quick", action="store_true", help="small problems, only to check that all runs")
    add("-o", "--output", type=Path, metavar="DIR", help="default: benchmarks/results")
    arguments = parser.parse_args()

    chosen: list[str] = []
    for name in arguments.names:
        if name not in REGISTRY and name not in groups:
            parser.error(f"no benchmark or group is named {name!r}; --help lists them")
        chosen += [name] if name in REGISTRY else groups[name]
    # A quick run must not replace the tables of a full one.
    output = arguments.output or PACKAGE / ("results/quick" if arguments.quick else "results")
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot write to {output} ({error.strerror}); choose a folder with -o")
    return list(dict.fromkeys(chosen or chain(*groups.values()))), Run(
        arguments.quick, arguments.data, output
    )


def run_benchmark(name: str, run: Run) -> Counter[str]:
    """Print the table as it grows, save it, and return the count of each verdict."""
    lines: list[str] = []
    verdicts: Counter[str] = Counter()

    def emit(text: str) -> None:
        print(text, flush=True)
        lines.append(text)

    def emit_row(row: Row) -> None:
        emit(table_line(row))
        verdicts[row.verdict] += 1

    emit(f"## {name}\n\n{inspect.getdoc(REGISTRY[name])}\n")
    if run.quick:
        emit("**Quick run: the problems are smaller than those that the targets are for.**\n")
    emit(TABLE_HEAD)
    start = time.perf_counter()
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            for row in REGISTRY[name](run):
                emit_row(row)
        except Skipped as reason:
            emit_row(Row(name, None, note=str(reason)))
        except Exception as error:
            traceback.print_exc()
            emit(f"\n**Failed to run:** `{error!r}`")
            verdicts["failed"] += 1
    if caught:
        counts = Counter(warning.category.__name__ for warning in caught)
        emit(f"\nWarnings: {', '.join(f'{count} {kind}' for kind, count in counts.items())}.")
    emit(f"\nTook {time.perf_counter() - start:.0f} s. {describe_machine()}\n")
    (run.output / f"{name}.md").write_text("\n".join(lines), encoding="utf-8")
    return verdicts


def main() -> int:
    names, run = parse_arguments(discover())
    results = {name: run_benchmark(name, run) for name in names}
    for verdict in ("met", "MISSED", "skipped", "failed"):
        where = [name for name, verdicts in results.items() if verdicts[verdict]]
        count = sum(verdicts[verdict] for verdicts in results.values())
        places = f" ({', '.join(where)})" if where and verdict != "met" else ""
        print(f"{verdict.lower()}: {count}{places}")
    print(f"Tables and pictures are in {run.output}")
    return int(any(verdicts["failed"] for verdicts in results.values()))


if __name__ == "__main__":
    sys.exit(main())
