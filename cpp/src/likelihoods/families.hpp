// The families of noise. Each is a mixture whose components score cells by the terms of cells.hpp,
// and has a file in families/. docs/contributing.md says how to add one.
#pragma once

#include <cmath>
#include <vector>

#include "likelihoods/mixture.hpp"

namespace bayesmf::detail {

// What is known when candidates are put forward.
struct NoiseClues {
  bool named = false;               // the caller asked for this family
  std::optional<double> asymmetry;  // the caller's
  Index size = 1;                   // the most components
  double skew = 0.0;                // of the errors so far, in standard errors

  bool skewed() const { return std::abs(skew) > 3; }
};

struct Family {
  const char* name;
  // The variants to compare. A named family's first is fitted before there are clues, and so must
  // not depend on them.
  std::vector<NoiseRecipe> (*candidates)(const NoiseClues& clues);
  // Component k of a new mixture, before it has any cells.
  Component (*component)(const NoiseRecipe& recipe, Index k);
  // The posterior from the components' sums.
  void (*update)(Mixture& mixture, const NoisePrior& prior) = update_independently;
  bool merges = true;  // components that are alike or empty
};

// In the order of NoiseFamily, after `automatic`.
const std::vector<Family>& families();
inline const Family& family_of(NoiseFamily id) { return families()[static_cast<int>(id) - 1]; }

}  // namespace bayesmf::detail
