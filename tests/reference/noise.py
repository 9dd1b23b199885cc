"""The noise families. A cell is seen through m = E[e] and s = E[e^2] of its residual e."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import digamma, gammaln, logsumexp

A0, B0, ALPHA = 1e-4, 1e-10, 1.0


@dataclass(frozen=True)
class Sums:
    """Over a component's cells, weighted by its responsibilities: of 1, m, s and sqrt(s)."""

    count: float
    mean: float
    square: float
    root: float


class Gamma:
    """The posterior of a precision, and its divergence from a Gamma prior."""

    def __init__(self, prior_shape, prior_rate, count, squares):
        shape, rate = prior_shape + count / 2, prior_rate + squares / 2
        self.mean, self.mean_log = shape / rate, digamma(shape) - np.log(rate)
        log_prior = prior_shape * np.log(prior_rate) - gammaln(prior_shape)
        log_prior = log_prior + (prior_shape - 1) * self.mean_log - prior_rate * self.mean
        self.divergence = -stats.gamma.entropy(shape, scale=1 / rate) - log_prior


class Positive:
    """A density of x > 0, known up to a constant, summed on a fine grid in log x."""

    def __init__(self, log_density):
        low, high = -100.0, 100.0
        for _ in range(4):
            t, step = np.linspace(low, high, 801, retstep=True)
            log_mass = log_density(np.exp(t)) + t
            inside = t[log_mass > log_mass.max() - 50]
            low, high = inside[0] - step, inside[-1] + step
        log_mass -= logsumexp(log_mass)
        self._x, self._mass = np.exp(t), np.exp(log_mass)
        self._log_density = log_mass - t - np.log(step)
        self.mean_log = self._mass @ t

    def moment(self, power):
        return self._mass @ self._x**power

    def divergence_from(self, log_prior):
        return self._mass @ (self._log_density - log_prior(self._x))


def log_prior_of_y(y):
    """y^2 ~ Gamma(A0, B0)."""
    return stats.gamma.logpdf(y**2, A0, scale=1 / B0) + np.log(2 * y)


def inverse_scale(count, linear, quadratic):
    power = count + 2 * A0 - 1
    return Positive(lambda y: power * np.log(y) + linear * y - (B0 + quadratic) * y**2)


class Gaussian:
    def __init__(self, sums, tau=0.5):
        self.precision = Gamma(A0, B0, sums.count, sums.square)
        self.divergence = self.precision.divergence

    def describe(self, m, s):
        """Return each cell's log score, weight and shift."""
        p = self.precision
        return (p.mean_log - np.log(2 * np.pi) - p.mean * s) / 2, p.mean, 0.0


class Alamf:
    """An inverse scale y, and one latent scale z ~ InverseGamma(1, 1/2) for all of its cells."""

    def __init__(self, sums, tau):
        c, d = self.c, self.d = tau * (1 - tau), 0.5 - tau
        n = sums.count

        def pair(log_z):
            y = inverse_scale(n, d * sums.mean, c * np.exp(log_z) * sums.square / 2)
            a, b = c * y.moment(2) * sums.square, 1 + n * d**2 / c
            return y, Positive(lambda z: (n / 2 - 2) * np.log(z) - (a * z + b / z) / 2)

        fixed_point = brentq(lambda log_z: np.log(pair(log_z)[1].moment(1)) - log_z, -6, 12)
        self.y, self.z = pair(fixed_point)
        self.divergence = self.y.divergence_from(log_prior_of_y)
        self.divergence += self.z.divergence_from(lambda z: stats.invgamma.logpdf(z, 1, scale=0.5))

    def describe(self, m, s):
        c, d, y, z = self.c, self.d, self.y, self.z
        weight, shift = c * y.moment(2) * z.moment(1), d * y.moment(1)
        constant = (np.log(c / (2 * np.pi)) + z.mean_log - d**2 * z.moment(-1) / c) / 2 + y.mean_log
        return constant - weight * s / 2 + shift * m, weight, shift


class AsymmetricLaplace:
    """An inverse scale y, and a latent scale for each cell, which is integrated out."""

    def __init__(self, sums, tau):
        self.c, self.d = tau * (1 - tau), 0.5 - tau

        def given(log_y):
            return inverse_scale(sums.count, self.d * sums.mean, sums.root / (4 * np.exp(log_y)))

        self.y = given(brentq(lambda t: np.log(given(t).moment(2)) / 2 - t, -20, 20))
        self.divergence = self.y.divergence_from(log_prior_of_y)

    def describe(self, m, s):
        g, shift = np.sqrt(self.y.moment(2) * s), self.d * self.y.moment(1)
        score = np.log(self.c) + self.y.mean_log + shift * m - g / 2
        return score, self.y.moment(2) / (2 * g), shift


def learned_asymmetry(sums):
    below, above = np.sqrt(sums.root - sums.mean), np.sqrt(sums.root + sums.mean)
    return np.clip(below / (above + below), 0.01, 0.99)


KINDS = {"gaussian": Gaussian, "alamf": Alamf, "asymmetric_laplace": AsymmetricLaplace}


class Mixture:
    """The posterior of components under a stick-breaking prior, given their sums."""

    def __init__(self, kinds, sums, asymmetries):
        parts = zip(kinds, sums, asymmetries, strict=True)
        self.components = [KINDS[kind](own, tau) for kind, own, tau in parts]
        self.divergence = sum(component.divergence for component in self.components)
        counts = np.array([own.count for own in sums])
        order = np.argsort(-counts, kind="stable")
        self.log_weights = np.zeros(len(counts))
        for place, k in enumerate(order[:-1]):
            later = order[place + 1 :]
            a, b = 1 + counts[k], ALPHA + counts[later].sum()
            log_rest = digamma(b) - digamma(a + b)
            self.log_weights[k] += digamma(a) - digamma(a + b)
            self.log_weights[later] += log_rest
            self.divergence -= stats.beta.entropy(a, b) + np.log(ALPHA) + (ALPHA - 1) * log_rest

    def weigh(self, m, s):
        """Return (weights, shifts, each component's sums, the cells' term of the bound).

        A cell whose m is NaN is missing, and counts for nothing.
        """
        observed = ~np.isnan(m)
        m = np.where(observed, m, 0)
        described = [np.broadcast_arrays(*part.describe(m, s)) for part in self.components]
        scores, weights, shifts = np.swapaxes(described, 0, 1)
        scores = scores + self.log_weights[:, None, None]
        evidence = logsumexp(scores, axis=0)
        shares = np.exp(scores - evidence) * observed
        sums = [Sums(*(np.sum(own * x) for x in (1, m, s, np.sqrt(s)))) for own in shares]
        return (shares * weights).sum(0), (shares * shifts).sum(0), sums, evidence[observed].sum()
