"""The cores that this process may use."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

_BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")


@contextmanager
def on_all_places() -> Iterator[None]:
    """Let this thread run on every core of OpenMP's places for a while.

    If binding is asked for, the first OpenMP runtime to load, often scikit-learn's, ties the main
    thread to one place. A later runtime, or a count of the cores, would see that place alone.
    """
    if not (hasattr(os, "sched_setaffinity") and any(map(os.environ.get, _BINDING))):
        yield
        return
    before, cores = os.sched_getaffinity(0), set[int]()
    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        runtime = library.dynlib
        for place in range(runtime.omp_get_num_places()):
            numbers = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
            runtime.omp_get_place_proc_ids(place, numbers)
            cores.update(numbers)
    os.sched_setaffinity(0, before | cores)
    try:
        yield
    finally:
        if cores:
            os.sched_setaffinity(0, before)


@cache  # too slow to ask for every small batch
def usable_cores() -> int:
    """Heeds the process's affinity and any CPU quota."""
    with on_all_places():
        return cpu_count()
