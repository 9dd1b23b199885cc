#include "apply/foreground.hpp"

#include "online/background.hpp"
#include "result/stored.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {

Scores frame_scores(const Posterior& model, const Observations& X, int threads,
                    const Callbacks& callbacks, std::any*) {
  LocalExecutor executor(X, threads, callbacks.poll);
  const Profile data = profile_in_units(executor, model.likelihood->feature_units);
  return {background_scores(model, X.values, threads), data.summary.empty_rows};
}

CellVerdicts frame_verdicts(const Posterior& model, const Factor& scores, const Observations& X,
                            bool stored_only, int threads) {
  const Likelihood likelihood = held_likelihood(model);
  const Matrix fit = product_transposed(scores.mean, model.components.mean, threads);
  CellVerdicts all{{}, dense_frames(X.values)};
  for (Index i = 0; i < fit.rows(); ++i) {
    for (Index j = 0; j < fit.columns(); ++j)
      all.residual(i, j) = (all.residual(i, j) - fit(i, j)) * likelihood.columns.gains[j];
  }
  all.probability = judge_frames(likelihood, all.residual, threads);
  if (!stored_only) return all;
  // The stored cells move to the front.
  Index next = 0;
  for (Index i = 0; i < fit.rows(); ++i) {
    for_each_observed(without_implicit_zeros(X.uncensored()), i, [&](Index j, double) {
      all.probability[next] = all.probability(i, j), all.residual[next] = all.residual(i, j);
      ++next;
    });
  }
  CellVerdicts stored{Matrix(1, next), Matrix(1, next)};
  std::copy_n(all.probability.data(), next, stored.probability.data());
  std::copy_n(all.residual.data(), next, stored.residual.data());
  return stored;
}

}  // namespace bayesmf::detail
