"""Special functions behind the variational posteriors.

Each takes scalars or arrays, which broadcast as in NumPy, and computes in float64. An argument
outside the domain, NaN and infinity included, raises ValueError.

The relative error is below 1e-10, also where the integrals themselves overflow. The exception is a
logarithm so close to 0 that its terms cancel: its error is then a rounding error of those terms.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesmf._native import core

__all__ = ["gig_moments", "jplus_moments", "log_jplus", "truncated_normal_moments"]

_Values: TypeAlias = np.float64 | NDArray[np.float64]


def log_jplus(A: ArrayLike, B: ArrayLike, C: ArrayLike) -> _Values:
    """Return the log of J+, the integral of ``x**A * exp(B*x - C*x**2)`` over x > 0.

    Needs ``A > -1`` and ``C > 0``.

    >>> print(f"{log_jplus(1, 0, 0.25):.6f}")  # log 2
    0.693147
    """
    return _evaluate(core.jplus_moments, A, B, C)[0]


def jplus_moments(A: ArrayLike, B: ArrayLike, C: ArrayLike) -> tuple[_Values, _Values, _Values]:
    """Return E[x], E[x**2] and E[log x] under the density ``x**A * exp(B*x - C*x**2) / J+``.

    The density is on x > 0, and needs ``A > -1`` and ``C > 0``.

    >>> mean, second_moment, mean_log = jplus_moments([1, 3], 0, 0.5)
    >>> second_moment.round(6)
    array([2., 4.])
    """
    _, mean, second_moment, mean_log = _evaluate(core.jplus_moments, A, B, C)
    return mean, second_moment, mean_log


def gig_moments(order: ArrayLike, a: ArrayLike, b: ArrayLike) -> tuple[_Values, _Values, _Values]:
    """Return E[x], E[1/x] and E[log x] under the generalized inverse Gaussian distribution.

    Its density on x > 0 is proportional to ``x**(order - 1) * exp(-(a*x + b/x) / 2)``, and needs
    ``a > 0`` and ``b > 0``.

    >>> mean, mean_inverse, mean_log = gig_moments(-0.5, 1, 4)
    >>> print(f"{mean:.6f} {mean_inverse:.6f}")
    2.000000 0.750000
    """
    _, mean, mean_inverse, mean_log = _evaluate(core.gig_moments, order, a, b)
    return mean, mean_inverse, mean_log


def truncated_normal_moments(mean: ArrayLike, precision: ArrayLike) -> tuple[_Values, _Values]:
    """Return the mean and variance of a normal distribution truncated to [0, inf).

    `mean` and `precision` (1 / variance, positive) are those before the truncation.

    >>> mean, variance = truncated_normal_moments(0, 1)
    >>> print(f"{mean:.6f} {variance:.6f}")
    0.797885 0.363380
    """
    truncated_mean, variance = _evaluate(core.truncated_normal_moments, mean, precision)
    return truncated_mean, variance


def _evaluate(
    function: Callable[[NDArray[np.float64]], NDArray[np.float64]], *arguments: ArrayLike
) -> NDArray[np.float64]:
    """Return the function's results along the first axis, each of the broadcast shape."""
    arrays = np.broadcast_arrays(*arguments)
    if any(np.iscomplexobj(array) for array in arrays):
        raise ValueError("the arguments must be real, got complex numbers")
    results = function(np.array(arrays, dtype=np.float64).reshape(len(arrays), -1))
    return results.reshape(len(results), *arrays[0].shape)
