// One component of the noise. Each kind has a file that updates it from its sums over cells.
#pragma once

#include "support/public_fields.hpp"

namespace bayesmf::detail {

// Sums over cells, weighted by responsibilities, of 1, m, s and sqrt(s).
struct SufficientStatistics {
  double count = 0.0;
  double mean = 0.0;
  double square = 0.0;
  double root = 0.0;
};
BAYESMF_RECORD(SufficientStatistics, s.count, s.mean, s.square, s.root)

// A Gamma prior, or posterior, of a precision.
struct Gamma {
  double shape = 1.0;
  double rate = 1.0;

  double mean() const { return shape / rate; }
  double mean_log() const;
  double divergence_from(const Gamma& prior) const;
};
BAYESMF_RECORD(Gamma, s.shape, s.rate)

struct Component {
  NoiseKind kind = NoiseKind::gaussian;
  double asymmetry = 0.5;  // tau
  bool learns_asymmetry = false;
  Index label = 1;            // its name in an outlier grid, which outlives pruning
  SufficientStatistics sums;  // what it was last updated from

  // The terms of cells.hpp, without the mixture's weight.
  double constant = 0.0, linear = 0.0, quadratic = 0.0, absolute = 0.0;
  double divergence = 0.0;             // of its own posteriors from their priors
  double mean = 0.0, deviation = 1.0;  // of the noise that it describes
};
BAYESMF_RECORD(Component, s.kind, s.asymmetry, s.learns_asymmetry, s.label, s.sums, s.constant,
               s.linear, s.quadratic, s.absolute, s.divergence, s.mean, s.deviation)

// Each sets the terms, divergence and moments from component.sums.
void update_gaussian(Component& component, const Gamma& prior);
void update_alamf(Component& component, const Gamma& prior);
void update_asymmetric_laplace(Component& component, const Gamma& prior);

// The posterior y^A exp(B y - C y^2) of an inverse scale y whose square has a Gamma prior, given
// `count` cells that add `linear` y - `quadratic` y^2 to the bound.
struct InverseScale {
  InverseScale(const Gamma& prior, double count, double linear, double quadratic);
  double mean, second_moment, mean_log, divergence;
};

}  // namespace bayesmf::detail
