"""The special functions against mpmath, on both sides of every change of method."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesmf import special
from bayesmf._native import core

RTOL = 1e-10
NEAREST_TO_MINUS_ONE = np.nextafter(-1, 0)
with mp.workdps(60):
    NODES, WEIGHTS = mp.gauss_quadrature(24, "legendre")


def assert_matches(actual, expected):
    assert_allclose(actual, [float(value) for value in expected], rtol=RTOL, atol=0)


def integrate_peak(log_density, mode, curvature, power):
    """Return log mass, E[x], E[x^power] and E[log x] for a density of log x with a narrow peak."""
    centre, width = mp.log(mode), 1 / mp.sqrt(curvature)
    top = log_density(centre)
    mass = first = other = log = 0
    for middle in range(-14, 15, 4):
        for node, weight in zip(NODES, WEIGHTS, strict=True):
            t = centre + width * (middle + 2 * node)
            height = 2 * width * weight * mp.exp(log_density(t) - top)
            mass += height
            first += height * mp.exp(t)
            other += height * mp.exp(power * t)
            log += height * (t - centre)
    return top + mp.log(mass), first / mass, other / mass, centre + log / mass


def from_log_normalizer(log_normalizer, order, power):
    """Return the same four from the log normalizer as a function of the exponent of x."""
    step = mp.mpf(10) ** -30
    log_mass = log_normalizer(order)
    return (
        log_mass,
        mp.exp(log_normalizer(order + 1) - log_mass),
        mp.exp(log_normalizer(order + power) - log_mass),
        (log_normalizer(order + step) - log_normalizer(order - step)) / (2 * step),
    )


def exact_jplus(A, B, C):
    with mp.workdps(130):
        p, B, C = mp.mpf(A) + 1, mp.mpf(B), mp.mpf(C)
        root = mp.sqrt(B * B + 8 * C * p)
        mode = (root + B) / (4 * C) if B > 0 else 2 * p / (root - B)
        curvature = p + 2 * C * mode**2
        if curvature > 500:
            return integrate_peak(
                lambda t: p * t + B * mp.exp(t) - C * mp.exp(2 * t), mode, curvature, 2
            )

        def log_normalizer(p):  # Gradshteyn and Ryzhik 3.462.1
            cylinder = mp.pcfd(-p, -B / mp.sqrt(2 * C))
            return mp.loggamma(p) - p * mp.log(2 * C) / 2 + B * B / (8 * C) + mp.log(cylinder)

        return from_log_normalizer(log_normalizer, p, 2)


def exact_gig(order, a, b):
    with mp.workdps(60):
        order, a, b = mp.mpf(order), mp.mpf(a), mp.mpf(b)
        curvature = mp.sqrt(order**2 + a * b)
        if curvature > 500:
            mode = (curvature + order) / a if order > 0 else b / (curvature - order)
            return integrate_peak(
                lambda t: order * t - (a * mp.exp(t) + b * mp.exp(-t)) / 2, mode, curvature, -1
            )

        def log_normalizer(order):
            return mp.log(2 * mp.besselk(order, mp.sqrt(a * b))) + order * mp.log(b / a) / 2

        return from_log_normalizer(log_normalizer, order, -1)


def exact_truncated_normal(mean, precision):
    with mp.workdps(400):
        deviation = 1 / mp.sqrt(precision)
        z = mean / deviation
        hazard = mp.npdf(z) / mp.ncdf(z)
        return (z + hazard) * deviation, (1 - hazard * (z + hazard)) * deviation**2


def assert_jplus_matches(A, B, C):
    assert_matches(
        [special.log_jplus(A, B, C), *special.jplus_moments(A, B, C)], exact_jplus(A, B, C)
    )


def assert_gig_matches(order, a, b):
    log_normalizer = core.gig_moments([[order], [a], [b]])[0, 0]
    assert_matches([log_normalizer, *special.gig_moments(order, a, b)], exact_gig(order, a, b))


@pytest.mark.parametrize("A", [NEAREST_TO_MINUS_ONE, -0.999, -0.5, 0, 1.5, 12, 70, 3e3, 1e6, 1e9])
def test_jplus_over_powers_and_tilts(A):
    for B in (-300, -4, 0, 0.7, 6, 14, 2e3):
        assert_jplus_matches(A, B, 1.3)


@pytest.mark.parametrize("A", [-1 + 1e-9, 2.5, 1e9])
def test_jplus_at_extreme_coefficients(A):
    for B, C in itertools.product((-1e30, -1e-30, 1e-30, 1e30), (1e-30, 1e30)):
        assert_jplus_matches(A, B, C)


@pytest.mark.parametrize("B", [10, 12, 15, 17, 20, 22, 24])
def test_jplus_where_the_spike_at_zero_gives_way_to_the_peak(B):
    assert_jplus_matches(NEAREST_TO_MINUS_ONE, B, 1)


@pytest.mark.parametrize("side", [0.999, 1.001])
def test_jplus_on_both_sides_of_each_method(side):
    assert_jplus_matches(3, 2e6 * side, 2)  # Laplace's method, at a curvature of 1e12
    assert_jplus_matches(1e12 * side, -5, 1e-20)
    assert_jplus_matches(2 * (1.25 * side) ** 2 - 1, 0, 1)  # the log of a mode near 1
    assert_jplus_matches(2 * (0.75 * side) ** 2 - 1, 0, 1)
    assert_jplus_matches(4, (side - 1) * 1e-9, 1)  # the two forms of the mode


@pytest.mark.parametrize(("A", "B", "C"), [(1e9, 2, 5e8), (1e9, -3e8, 3.5e8), (0, 2e20, 1e20)])
def test_jplus_mean_log_keeps_its_digits_when_the_mode_is_one(A, B, C):
    assert_allclose(special.jplus_moments(A, B, C)[2], float(exact_jplus(A, B, C)[3]), rtol=RTOL)


@pytest.mark.parametrize("order", [-1e9, -40.3, -1, -0.5, 1e-9, 0.3, 1.01, 2.5, 9.2, 700, 1e6, 1e9])
def test_gig_over_orders_and_widths(order):
    for a, b in ((1e-4, 0.02), (0.4, 3), (20, 7), (5e3, 900), (1e9, 3e9)):
        assert_gig_matches(order, a, b)


@pytest.mark.parametrize("order", [-1e9, -0.99, 0.01, 1.1, 3.5, 1e9])
def test_gig_at_extreme_coefficients(order):
    for a, b in itertools.product((1e-30, 1e30), repeat=2):
        assert_gig_matches(order, a, b)


@pytest.mark.parametrize("side", [0.999, 1.001])
def test_gig_on_both_sides_of_each_method(side):
    assert_gig_matches((side - 1) * 1e-3, 2, 5)  # the mirror image of a negative order
    assert_gig_matches(1e3, 2e3 / 1.25 * side, 1e-3)  # the log of a mode near 1
    assert_gig_matches(1e3, 2e3 / 0.75 * side, 1e-3)


def test_gig_at_the_smallest_product():
    assert_gig_matches(-0.999, 2e-300, 1)
    assert_gig_matches(2.1, 1e-200, 1e-200)


def test_gig_mean_log_keeps_its_digits_when_the_mode_is_one():
    assert special.gig_moments(0, 3, 3)[2] == 0
    expected = float(exact_gig(1e9, 2e9, 0.3)[3])
    assert_allclose(special.gig_moments(1e9, 2e9, 0.3)[2], expected, rtol=RTOL)


@pytest.mark.parametrize("precision", [1e-30, 1, 7e29])
def test_truncated_normal_from_tail_to_tail(precision):
    boundaries = np.outer([-130, -65, -4, 9], [0.9999, 1.0001]).ravel()
    for z in [*boundaries, *np.linspace(-12, 12, 25), -1e30, -1e8, -1e3, -38, 38, 1e30]:
        mean = z / np.sqrt(precision)
        assert_matches(
            special.truncated_normal_moments(mean, precision),
            exact_truncated_normal(mean, precision),
        )


def test_log_gamma_and_digamma():
    x = [1e-300, 1e-8, 0.499, 0.501, 1, 1.0001, 1.46, 2, 3.7, 9.999, 10, 10.001, 171.7, 1e9, 1e300]
    log_gamma, digamma = core.log_gamma_and_digamma([x])
    assert_matches(log_gamma, map(mp.loggamma, x))
    assert_matches(digamma, map(mp.digamma, x))


def test_moments_obey_integration_by_parts_over_the_whole_range():
    rng = np.random.default_rng(0)
    power = 10 ** rng.uniform(-15, 9, 20_000)
    a, b = 10 ** (rng.uniform(-30, 30, (2, power.size)) * rng.random(power.size))

    A = power - 1
    mean, second_moment, _ = special.jplus_moments(A, a, b)
    assert_allclose(2 * b * second_moment, (A + 1) + a * mean, rtol=RTOL)
    mean, second_moment, _ = special.jplus_moments(A, -a, b)
    assert_allclose(2 * b * second_moment + a * mean, A + 1, rtol=RTOL)
    mean, mean_inverse, _ = special.gig_moments(power, a, b)
    assert_allclose(a * mean, 2 * power + b * mean_inverse, rtol=RTOL)


def test_arguments_broadcast_and_scalars_stay_scalars():
    A, B = np.array([[1], [2]], dtype=np.int32), np.float32([-1, 0, 2])
    assert_array_equal(
        special.log_jplus(A, B, 3), [[special.log_jplus(i, j, 3) for j in B] for i in A[:, 0]]
    )
    assert all(isinstance(value, float) for value in special.gig_moments(1, 2, 3))
    assert [part.shape for part in special.truncated_normal_moments([], 1)] == [(0,), (0,)]


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (special.log_jplus, (-1, 0, 1), "A must be finite and above -1, got -1"),
        (special.log_jplus, (1, 1e200, 1), r"B must be small enough for log J\+"),
        (special.log_jplus, (1, 1e200, 1e-200), "B must be small enough for the mode"),
        (special.log_jplus, (1j, 0, 1), "must be real"),
        (special.jplus_moments, (1, np.nan, 1), "B must be finite"),
        (special.jplus_moments, (1, 0, [1, 0]), "C must be finite and positive, got 0"),
        (special.gig_moments, (np.inf, 1, 1), "order must be finite"),
        (special.gig_moments, (1, -2, 1), "a must be finite and positive, got -2"),
        (special.gig_moments, (1, 1, 0), "b must be finite and positive"),
        (special.gig_moments, (1, 1e-200, 1e-200), r"a \* b must be at least 1e-300"),
        (special.truncated_normal_moments, (np.nan, 1), "mean must be finite"),
        (special.truncated_normal_moments, (0, 0), "precision must be finite and positive"),
    ],
)
def test_arguments_outside_the_domain_are_named(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
