"""What a build must have on any platform: threads, vector kernels, and manners in a pipe."""

import os
import subprocess
import sys

import numpy as np
import pytest
from estimators import planted, run_python
from joblib import cpu_count

from bayesmf._native import core


@pytest.mark.skipif("BAYESMF_INSTRUCTION_SET" in os.environ, reason="the kernels were chosen")
def test_the_kernels_use_the_processors_vectors():
    simd = np.show_config("dicts")["SIMD Extensions"]
    has_avx2 = {"AVX2", "X86_V3"} & {*simd["baseline"], *simd.get("found", ())}
    assert core.vector_bits() >= (256 if has_avx2 else 128)


def test_a_fit_has_its_threads_and_they_end_with_their_caller():
    script = """
        import threading, time, psutil
        from estimators import make, planted, with_missing
        from bayesmf._native import thread_count

        count, X = psutil.Process().num_threads, with_missing(planted(1500, 200)[0])
        def fit(n_jobs):
            make("robust-gaussian", n_components=3, max_iter=1, n_jobs=n_jobs).fit(X)
            counts.append(count())

        counts = []
        fit(1)
        for _ in range(2):
            caller = threading.Thread(target=fit, args=[3])
            caller.start()
            caller.join()
        for _ in range(1000):
            time.sleep(0.01 * (count() > counts[0]))
        # Without workers there would be at most two more: the caller, and OpenMP's host.
        print(counts[1] >= counts[0] + 3, count() <= counts[0], thread_count(None) > 1)
        fit(2)  # the process must be able to end with this pool
    """
    found = run_python(script, OMP_NUM_THREADS=None).split()
    assert found == ["True", "True", str(cpu_count() > 1)]


def test_a_closed_pipe_does_not_cost_the_result(tmp_path):
    X = planted()[0]
    X[0] = np.nan  # for a warning
    np.savetxt(tmp_path / "X.csv", X, delimiter=",")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "bayesmf", "fit", "X.csv", "-o", "out"]
    finished = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=writer, timeout=600)
    os.close(writer)
    assert finished.returncode == 0
    assert (tmp_path / "out" / "model.npz").exists()
