"""Usage: python train.py FOLDER

Fits a model for score.cpp, and writes it into the folder with some new rows, the last of them odd.
"""

import sys
from pathlib import Path

import numpy as np

from bayesmf import RobustMF
from bayesmf.datasets import make_nonnegative

folder = Path(sys.argv[1])
X = make_nonnegative(205, 30, 3, missing=0.1, random_state=0).X
RobustMF(random_state=0).fit(X[:200]).save(folder / "model.npz", keep_scores=False)

X[-1] = X[-1, ::-1]
np.savetxt(folder / "rows.txt", X[200:])
