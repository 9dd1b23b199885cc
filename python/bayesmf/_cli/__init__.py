"""The ``bayesmf`` command. NumPy and the rest are imported only once a command runs."""

import gc
import importlib
import io
import sys
from collections.abc import Sequence
from types import ModuleType

from .arguments import parse
from .model_flags import in_flags

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130


def _fail(status: int, message: str) -> int:
    print(f"bayesmf: {message}", file=sys.stderr)
    return status


def _import_command(name: str, owns_process: bool) -> ModuleType:
    """Import a command's module, and hide what that creates from the garbage collector.

    None of it is garbage, and searching it would take a fifth of the time of a small fit.
    """
    if not owns_process:
        return importlib.import_module(f".{name}", __name__)
    gc.disable()
    module = importlib.import_module(f".{name}", __name__)
    gc.freeze()
    gc.enable()
    return module


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # labels may lie outside the terminal's alphabet
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        _import_command(arguments.command, owns_process=argv is None).run(arguments)
    except KeyboardInterrupt:
        return _fail(INTERRUPTED, "interrupted")
    except OSError as error:
        if error.strerror:
            place = error.filename or arguments.output
            return _fail(BAD_INPUT, f"error: {place}: {error.strerror}.")
        return _fail(BAD_INPUT, f"error: {error}")
    except (ValueError, ImportError) as error:
        return _fail(BAD_INPUT, f"error: {error}")
    except MemoryError as error:
        return _fail(BAD_INPUT, f"error: {str(error) or 'Out of memory. Use a smaller matrix.'}")
    except (ArithmeticError, RuntimeError) as error:
        return _fail(FAILED, f"error: {in_flags(str(error))}")
    return 0
