"""Threads, forks, interrupts and memory. What could hang or abort runs in its own process."""

import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from estimators import (
    DEFAULTS,
    assert_same,
    each_estimator,
    make,
    no_stray_warnings,
    outputs,
    planted,
    run_python,
    with_missing,
)
from joblib import Parallel, cpu_count, delayed

import bayesmf
from bayesmf._estimators.base import Estimator

pytestmark = no_stray_warnings
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, fork and rlimits")
X = with_missing(planted()[0])


@each_estimator
def test_fits_in_several_python_threads_do_not_disturb_each_other(name):
    def fit(seed):
        return outputs(make(name, random_state=seed).fit(X), X)

    with ThreadPoolExecutor(4) as pool:
        for seed, found in enumerate(pool.map(fit, range(6))):
            assert_same(found, fit(seed))


@each_estimator
def test_the_gil_is_released(name):
    # With switches between threads put off, this one can only run while the other is in the core.
    model, matrix = make(name, n_components=3), abs(with_missing(planted(3000, 200)[0]))
    worker, inside = threading.Thread(target=model.fit, args=[matrix]), set()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker.start()
        while worker.is_alive():
            frame = sys._current_frames().get(worker.ident)
            inside.add(frame and frame.f_globals["__name__"])
            worker.join(0.0002)
    finally:
        sys.setswitchinterval(interval)
    assert inside & {"bayesmf._estimators.batch", "bayesmf._estimators.incremental"}


def test_batches_from_several_threads_are_learned_as_if_in_turn():
    model, expected = make("stream"), make("stream")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.partial_fit, [X] * 24))
    for _ in range(24):
        expected.partial_fit(X)
    assert_same(outputs(model, X), outputs(expected, X))


@pytest.mark.parametrize("use", ["transform", "reconstruct", "save", "pickle"])
def test_a_stream_that_moves_on_during_a_call_answers_as_it_was(use, tmp_path, monkeypatch):
    model, before = (make("stream").fit(planted(rank=1)[0]) for _ in range(2))
    hook = {"save": "_contents", "pickle": "__getstate__"}.get(use, "_matrix")
    owner = Estimator if use == "pickle" else type(model)  # after which the stream is read
    original = getattr(owner, hook)

    def after_another_batch(*arguments):
        monkeypatch.undo()
        early = original(*arguments) if use == "pickle" else None
        model.partial_fit(planted(200)[0])
        return early or original(*arguments)

    def result(stream):
        if use == "save":
            stream.save(tmp_path / "model")
            return bayesmf.load(tmp_path / "model").partial_fit(X).components_
        if use == "pickle":
            return pickle.loads(pickle.dumps(stream)).partial_fit(X).components_
        return getattr(stream, use)(X)

    expected = result(before)
    monkeypatch.setattr(owner, hook, after_another_batch)
    np.testing.assert_array_equal(result(model), expected)
    assert model.n_components_ > before.n_components_


def test_the_interpreter_exits_while_daemon_threads_are_in_every_part_of_the_core(tmp_path):
    script = """
        import sys, threading, time, warnings
        from estimators import *
        from bayesmf import special
        warnings.simplefilter("ignore")
        X = with_missing(planted(1500, 200)[0])
        fitted = make("nmf", n_components=3).fit(X)
        jobs = [
            lambda: make("robust", n_jobs=2).fit(X),
            lambda: make("nmf").fit(X[:50], callback=lambda _: time.sleep(0.001)),
            lambda: make("nmf", checkpoint=sys.argv[1]).fit(X[:50]),
            lambda: make("stream").fit(X[:50]),
            lambda: fitted.predict_interval(X[:50]),
            lambda: special.log_jplus(np.ones(100), 0, 1),
        ]
        def repeat(job, begun):
            begun.set()
            while True:
                job()
        for job in jobs:
            begun = threading.Event()
            threading.Thread(target=repeat, args=(job, begun), daemon=True).start()
            begun.wait()
        class SlowExit:  # gives each thread the time to ask for the GIL
            def __del__(self, sleep=time.sleep):
                sleep(0.5)
        sys.slow_exit = SlowExit()
        time.sleep(0.5)
        print("leaving")
    """
    assert run_python(script, tmp_path / "checkpoint") == "leaving\n"


def test_joblib_workers_give_the_same_fits():
    models = Parallel(n_jobs=2)(delayed(make(name).fit)(X) for name in DEFAULTS)
    for name, model in zip(DEFAULTS, models, strict=True):
        assert_same(outputs(model, X), outputs(make(name).fit(X), X))


@linux_only
def test_a_forked_child_can_fit_after_its_parent():
    script = """
        import os, signal
        from estimators import *
        X = with_missing(planted(1500, 200)[0])
        def fit():
            return [make(name, n_components=3, n_jobs=2).fit(X).lower_bound_ for name in DEFAULTS]
        expected = fit()
        if os.fork() == 0:
            signal.alarm(120)
            os._exit(0 if fit() == expected else 1)
        print(os.wait()[1], fit() == expected)
    """
    assert run_python(script).split() == ["0", "True"]


COUNTING_THREADS = """
    import os
    from threadpoolctl import threadpool_limits
    from estimators import *
    small, large = planted()[0], with_missing(planted(1500, 200)[0])
    def report(X, **parameters):
        before = len(os.listdir("/proc/self/task"))
        for name in DEFAULTS:
            outputs(make(name, n_components=3, **parameters).fit(X), X[:200])
        print(int(len(os.listdir("/proc/self/task")) > before))
"""


@linux_only
def test_omp_num_threads_is_the_default_and_n_jobs_overrules_it():
    steps = """
    report(large)
    report(small, n_jobs=2)
    report(large, n_jobs=2)
    """
    assert run_python(COUNTING_THREADS + steps, OMP_NUM_THREADS="1").split() == ["0", "0", "1"]


@linux_only
def test_threadpoolctl_limits_the_default():
    steps = """
    with threadpool_limits(1):
        report(large)
    report(large)
    """
    started = run_python(COUNTING_THREADS + steps, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1")
    assert started.split() == ["0", "1" if cpu_count() > 1 else "0"]


@linux_only
def test_the_cores_that_the_process_may_use_limit_the_default():
    steps = """
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    report(large)
    report(large, n_jobs=-1)
    """
    assert run_python(COUNTING_THREADS + steps, OMP_NUM_THREADS="4").split() == ["0", "0"]


@linux_only
@pytest.mark.skipif(cpu_count() < 2, reason="needs two cores")
@pytest.mark.parametrize("first", ["sklearn", "bayesmf.special"])
@pytest.mark.parametrize("n_places", [1, 2])
def test_threads_run_on_the_places_that_openmp_is_given(first, n_places):
    script = f"""
        import os, {first}
        from estimators import *
        before = set(os.listdir("/proc/self/task"))
        make("robust-gaussian", n_components=3).fit(with_missing(planted(1500, 200)[0]))
        threads = [0, *map(int, set(os.listdir("/proc/self/task")) - before)]
        print(sorted({{tuple(os.sched_getaffinity(thread)) for thread in threads}}))
    """
    cores = sorted(os.sched_getaffinity(0))[:n_places]
    places = ",".join(f"{{{core}}}" for core in cores)
    found = run_python(script, OMP_PROC_BIND="close", OMP_PLACES=places, OMP_NUM_THREADS=None)
    assert found.strip() == str([(core,) for core in cores])


@linux_only
def test_the_workers_of_a_python_thread_end_with_it():
    script = """
        import os, threading, time
        from estimators import *
        count = lambda: len(os.listdir("/proc/self/task"))
        before, X, during = count(), with_missing(planted(1500, 200)[0]), []
        model = make("robust-gaussian", n_components=3, n_jobs=3)
        note = lambda progress: during.append(count())
        thread = threading.Thread(target=model.fit, args=(X, None, note))
        thread.start()
        thread.join()
        deadline = time.monotonic() + 60
        while count() > before and time.monotonic() < deadline:
            time.sleep(0.01)
        print(max(during) > before + 1, count() - before)
    """
    assert run_python(script, OPENBLAS_NUM_THREADS="1").split() == ["True", "0"]


@linux_only
def test_ctrl_c_ends_an_endless_fit_and_the_earlier_model_is_intact():
    # The signal's time and the delay are in processor time, so a busy machine changes nothing.
    script = """
        import signal, time
        from estimators import *
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        small, large = abs(planted(40, 400)[0]), abs(with_missing(planted(4000, 400, rank=20)[0]))
        for name in [*DEFAULTS, "counts"]:
            model = make(name).fit(small)
            expected = outputs(model, small)
            model.set_params(n_init=10**9, n_jobs=1)
            for method in {"fit", "partial_fit"} & set(dir(model)):
                began = time.process_time()
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
                try:
                    getattr(model, method)(large)
                except KeyboardInterrupt:
                    print(time.process_time() - began < 0.2 + 1)
                assert_same(outputs(model, small), expected)
    """
    assert run_python(script, OPENBLAS_NUM_THREADS="1").split() == ["True"] * 5


LIMITING_MEMORY = """
    import resource
    from scipy import sparse
    from estimators import *
    def allow(megabytes):
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        most = resource.getrlimit(resource.RLIMIT_AS)[1]
        resource.setrlimit(resource.RLIMIT_AS, (used + int(megabytes * 2**20), most))
"""


@linux_only
def test_running_out_of_memory_at_any_point_is_an_exception():
    steps = """
    wide = with_missing(planted(40, 2000, rank=8)[0])
    make("robust-gaussian", n_jobs=2).fit(wide)  # starts the threads, which need room of their own
    for name in DEFAULTS:
        model = make(name, n_components=8, max_iter=2, n_jobs=2)
        for megabytes in 1.3 ** np.arange(30):
            allow(megabytes)
            try:
                model.fit(wide)
                break
            except MemoryError as error:
                assert " MB" in str(error) and "max_components" in str(error), error
            finally:
                allow(4000)
        print(megabytes > 1, model.n_components_)
    """
    # By default glibc keeps freed memory, which would count as used and yet be available.
    tuning = {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_ARENA_MAX": "1"}
    assert run_python(LIMITING_MEMORY + steps, **tuning).split() == ["True", "8"] * 3


@linux_only
def test_a_sparse_matrix_of_ten_billion_cells_is_never_made_dense():
    steps = """
    size, rng = 100_000, np.random.default_rng(0)
    places = rng.integers(size, size=(2, 200_000))
    X = sparse.csr_array((1 + rng.random(200_000), tuple(places)), shape=(size, size))
    allow(1000)
    for name, unstored in ("robust-gaussian", "zero"), ("nmf", "missing"):
        model = make(name, n_components=1, max_iter=2, unstored=unstored, n_jobs=1).fit(X)
        assert np.isfinite(model.predict_entries([size - 1], [size - 1]))
        print(model.transform(X).shape[0], model.n_missing_ + X.nnz * (unstored == "missing"))
    """
    assert run_python(LIMITING_MEMORY + steps).split() == ["100000", "0", "100000", str(10**10)]


def test_a_fit_leaves_the_floating_point_mode_as_it_was():
    make("robust", n_jobs=2).fit(X)
    assert np.float64(1e-300) * np.float64(1e-10) > 0


@linux_only
def test_a_result_that_cannot_fit_gives_its_size_and_a_cure():
    steps = """
    model = make("nmf", n_jobs=1).fit(planted(40, 500)[0])
    from scipy import sparse
    allow(500)
    try:
        model.reconstruct(sparse.csr_array((10**6, 500)))
    except MemoryError as error:
        print(error)
    """
    assert "about 4.0 GB. Pass fewer rows" in run_python(LIMITING_MEMORY + steps)
