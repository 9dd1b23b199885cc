// Noise models that are fitted side by side to one sample, from one start.
#pragma once

#include <vector>

#include "fit/holdout.hpp"
#include "fit/loop.hpp"
#include "fit/start.hpp"

namespace bayesmf::detail {

struct Entrant {
  NoiseRecipe recipe;
  Run run;
  bool running = true;
  // Sizes of the held-out errors: as they are, and of the untied cells about their median.
  std::vector<double> plain_errors, centered_errors;
  bool vetoed = false;
};

class Heat {
 public:
  Heat(const Problem& problem, double cells, const BatchOptions& options, Monitor& monitor);
  Heat(const Heat&) = delete;

  // Adds entrants. The first of all is the simplest, and the one that the others must beat.
  void run(const std::vector<NoiseRecipe>& recipes);
  // Scores the entrants and vetoes some.
  const Entrant& judge();

  const Problem& sample() const { return sample_; }
  const std::vector<Entrant>& entrants() const { return entrants_; }
  NoiseCandidate report(const Entrant& entrant) const;

 private:
  void score(Entrant& entrant) const;
  void veto();

  const std::optional<double> tied_value_;
  const std::uint32_t seed_;
  Monitor& monitor_;
  const Holdout holdout_;
  LocalExecutor executor_;
  Problem sample_;
  RobustStart start_;
  std::vector<Entrant> entrants_;
};

}  // namespace bayesmf::detail
