"""Columns that a stream first sees long after its warm-up."""

import numpy as np
import pytest
from estimators import NOISE, no_stray_warnings, planted, rms

from bayesmf import IncrementalNMF

pytestmark = no_stray_warnings


@pytest.mark.parametrize(
    "arrivals",
    [[800] + [0] * 29, [800] * 15 + [0] * 15, [0] * 12 + list(range(300, 1200, 50))],
    ids=["one", "half", "one by one"],
)
@pytest.mark.parametrize("options", [{}, {"forgetting": 0.9}, {"n_components": 3}], ids=str)
def test_late_columns_are_learned_as_well_as_the_rest(arrivals, options):
    X, truth = planted(2000, 30)
    X[np.arange(len(X))[:, None] < arrivals] = np.nan
    model = IncrementalNMF(warm_up=200, random_state=0, **options)
    for batch in np.split(X, 20):
        model.partial_fit(batch)
    assert model.n_components_ == 3
    errors = model.reconstruct(X[-300:]) - truth[-300:]
    assert rms(errors[:, np.array(arrivals) > 0]) < 0.5 * NOISE
