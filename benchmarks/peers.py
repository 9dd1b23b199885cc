"""The other tools, each as a function from a matrix to its low-rank estimate.

Options pass through, so a call without any runs the peer's defaults. A peer that is not installed
raises `Skipped`.
"""

import contextlib
import io
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import NMF
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from benchmarks.harness import Skipped, require
from benchmarks.models import Matrix


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    with contextlib.redirect_stdout(io.StringIO()):
        yield


def svd(X: Matrix, rank: int, refills: int = 20) -> Matrix:
    """Truncated SVD. Missing values get the column mean, then `refills` times the last estimate."""
    missing = np.isnan(X)
    estimate = np.nansum(X, axis=0) / np.maximum(np.sum(~missing, axis=0), 1)
    for _ in range(1 + refills if missing.any() else 1):
        left, values, right = randomized_svd(np.where(missing, estimate, X), rank, random_state=0)
        estimate = (left * values) @ right
    return estimate


def pyrpca(X: Matrix, penalty: float = 1, **options: Any) -> Matrix:
    """Principal component pursuit. `penalty` multiplies the usual 1 / sqrt(longer side)."""
    require("pyrpca")
    from pyrpca import rpca_pcp_ialm

    if X.shape[0] < X.shape[1]:  # it is nearly twice as fast with the long side in rows
        return pyrpca(np.ascontiguousarray(X.T), penalty, **options).T
    return rpca_pcp_ialm(X, penalty / np.sqrt(len(X)), verbose=False, **options)[0]


def rpca(X: Matrix, rank: int, **options: Any) -> Matrix:
    require("rpca")
    from rpca import RobustPCA

    with _silenced():
        model = RobustPCA(rank, verbose=False, **options).fit(X)
    return model.low_rank_ + model.mean_


def robusta(X: Matrix, rank: int, weight: float = 1, **options: Any) -> Matrix:
    """robusta-hmf. `weight` is the precision that it assumes of every observed cell."""
    require("robusta_hmf")
    # JAX sizes its own thread pool, once, from these.
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    os.environ["PJRT_NPROC"] = "1"
    from robusta_hmf import Robusta

    model = Robusta(rank)
    with _silenced():
        model.fit(np.nan_to_num(X), weight * np.isfinite(X).astype(float), **options)
    return np.asarray(model.synthesize())


def mofa(X: Matrix, max_rank: int, max_iter: int = 1000) -> Matrix:
    """mofapy2, with no centring and no sparsity prior, since the planted problems have neither."""
    require("mofapy2")
    from mofapy2.run.entry_point import entry_point

    with _silenced():
        entry = entry_point()
        entry.set_data_options(center_groups=False)
        entry.set_data_matrix([[X.copy()]], likelihoods=["gaussian"])
        entry.set_model_options(factors=max_rank, spikeslab_weights=False)
        entry.set_train_options(iter=max_iter, dropR2=0.001, seed=0, quiet=True)
        entry.build()
        entry.run()
    nodes = entry.model.nodes
    return nodes["Z"].getExpectation() @ nodes["W"].getExpectation()[0].T


def vbpca(X: Matrix, max_rank: int, **options: Any) -> Matrix:
    """vbpca-py, with no centring and none of its optional diagnostics."""
    require("vbpca_py")
    from vbpca_py import VBPCA

    model = VBPCA(
        max_rank,
        bias=False,
        num_cpu=1,
        runtime_tuning="off",
        return_diagnostics=False,
        random_state=0,
        **options,
    )
    with threadpool_limits(1):  # Its libraries may have been loaded after the run's own limit.
        return model.inverse_transform(model.fit(X).scores_)


def sklearn_nmf(rank: int, max_iter: int = 400) -> NMF:
    """scikit-learn's NMF for a fixed number of iterations: its default tolerance stops early."""
    return NMF(rank, tol=0, max_iter=max_iter, random_state=0)


def nmf(X: Matrix, rank: int, max_iter: int = 400) -> Matrix:
    model = sklearn_nmf(rank, max_iter)
    return model.fit_transform(X) @ model.components_


R_SOFT_IMPUTE = """
suppressMessages(library(softImpute))
arguments <- commandArgs(TRUE)
x <- as.matrix(read.csv(arguments[1], header = FALSE, na.strings = "nan"))
x <- sweep(x, 2, colMeans(x, na.rm = TRUE))
fit <- NULL
cat(system.time(for (penalty in lambda0(x) * exp(seq(log(0.3), log(0.002), length.out = 9))) {
  fit <- softImpute(x, min(50, dim(x) - 1), penalty, "als", warm.start = fit)
})[["elapsed"]])
"""


def r_soft_impute_seconds(X: Matrix) -> float:
    """The time of R's softImpute for the same penalties, by its faster method and at our largest
    rank. Starting R and reading the matrix do not count.
    """
    with tempfile.TemporaryDirectory() as folder:
        cells, script = Path(folder, "cells.csv"), Path(folder, "path.R")
        np.savetxt(cells, X, delimiter=",")
        script.write_text(R_SOFT_IMPUTE)
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        try:
            command = ["Rscript", str(script), str(cells)]
            return float(subprocess.check_output(command, env=one_thread, stderr=subprocess.PIPE))
        except (FileNotFoundError, subprocess.CalledProcessError):
            raise Skipped("needs Rscript with softImpute, as conda-forge's r-softimpute") from None


def soft_impute_path(X: Matrix, standardize: bool) -> Iterator[Matrix]:
    """Yield softImpute's fits (Mazumder et al. 2010) to the centred columns, at 9 penalties from
    0.3 to 0.002 of the top singular value, each after 12 iterations from the one before.
    """
    means, deviations = np.nanmean(X, axis=0), np.nanstd(X, axis=0)
    units = np.where(standardize & (deviations > 0), deviations, 1.0)
    cells, missing = (X - means) / units, np.isnan(X)
    estimate = np.zeros(X.shape)
    top = np.linalg.norm(np.nan_to_num(cells), 2)
    for penalty in top * np.geomspace(0.3, 0.002, 9):
        for _ in range(12):
            left, values, right = np.linalg.svd(np.where(missing, estimate, cells), False)
            estimate = (left * np.maximum(values - penalty, 0)) @ right
        yield means + units * estimate
