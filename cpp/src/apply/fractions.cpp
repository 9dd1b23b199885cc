// Scores as a brightness times fractions.
#include "bayesmf/fit.hpp"
#include "model/checks.hpp"
#include "support/linalg.hpp"

namespace bayesmf {

Fractions fractions_of(const Posterior& model, const Factor& scores) {
  detail::check(model);
  detail::check(model, scores);
  detail::require(model.score_prior && model.score_prior->brightness,
                  "The model was not fitted with fractions. Set NmfOptions::fractions.");
  const Index rank = model.n_components;
  Fractions result{Matrix(scores.mean.rows(), rank),
                   detail::product(scores.mean, Matrix(rank, 1, 1.0))};
  for (Index i = 0; i < scores.mean.rows(); ++i) {
    const double brightness = result.brightness[i];
    for (Index k = 0; k < rank; ++k)
      result.fractions(i, k) = brightness > 0 ? scores.mean(i, k) / brightness : 1.0 / rank;
  }
  return result;
}

}  // namespace bayesmf
