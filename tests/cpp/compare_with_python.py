"""The program in cpp/example gets the fits that Python gets. Its path is the one argument."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from bayesmf import BayesianNMF, IncrementalNMF, RobustMF
from bayesmf.datasets import make_nonnegative

SEED = 7


def python_fits(X):
    stream = IncrementalNMF(random_state=SEED)
    for first in range(0, len(X), 100):
        stream.partial_fit(X[first : first + 100])
    return {
        "robust": RobustMF(random_state=SEED).fit(X).reconstruct(),
        "nmf": BayesianNMF(noise="gaussian_mixture", random_state=SEED).fit(X).reconstruct(),
        "stream": stream.reconstruct(X),
    }


def main(program):
    # More rows than a stream's warm-up holds.
    X = make_nonnegative(750, 40, 3, spikes=0.01, missing=0.1, random_state=0).X
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savetxt(folder / "X.txt", X)
        subprocess.run([program, folder / "X.txt", folder, str(SEED)], check=True)
        for model, expected in python_fits(X).items():
            found = np.loadtxt(folder / f"{model}.txt")
            print(f"{model}: C++ and Python differ by at most {np.abs(found - expected).max():.1e}")
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)


if __name__ == "__main__":
    main(sys.argv[1])
