// Fits of a noise model to a sample of the matrix, scored on cells that they have not seen.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "methods/gaussian/calibration.hpp"
#include "methods/gaussian/method.hpp"
#include "methods/gaussian/select/holdout.hpp"
#include "methods/gaussian/start/gaussian.hpp"

namespace bayesmf::detail {

struct NoiseModel {
  NoiseRecipe recipe;
  Scaling scaling;
};
BAYESMF_RECORD(NoiseModel, s.recipe, s.scaling)

struct Candidate {
  NoiseModel model;
  const Problem* problem = nullptr;  // of the first fold
  State state;                       // and its fit
  double bound = 0.0;                // for each training cell, in the data's units
  // Of the held-out cells. A cap or a zero that many of them share has no density.
  double log_density = 0.0;  // the sum over the untied ones, for each of all
  double tied_share = 0.0;
  bool exact = false;          // a component of the noise is too narrow to matter
  std::vector<double> errors;  // absolute, over the cell's known deviation or else its column's
  double mean_error = 0.0;     // in the data's units

  bool is_gaussian() const { return model.recipe.family == NoiseFamily::gaussian; }
};

class CrossValidation {
 public:
  CrossValidation(const Problem& problem, double cells, Monitor& monitor);

  // The errors of a rough fit without scales. A later evaluation of that model goes on from it.
  std::vector<LeftOut> pilot(const NoiseRecipe& recipe);
  Candidate evaluate(const NoiseModel& model);

 private:
  // A fold's training cells under one scaling, and the start that its robust fits share.
  struct Setting {
    Problem problem;
    std::optional<RobustStart> start;
    std::map<NoiseRecipe, GaussianRun> runs;
  };
  struct Fold {
    Holdout holdout;
    LocalExecutor executor;
    std::optional<Setting> settings[2][2];  // by whether columns and rows have scales
  };

  Setting& setting_of(Fold& fold, const Scaling& scaling) const;
  GaussianRun& run_of(Setting& setting, const NoiseRecipe& recipe) const;
  void score(const Problem& sample, const GaussianRun& run, const Matrix& cells,
             Candidate& candidate) const;

  const Problem& whole_;
  Monitor& monitor_;
  std::deque<Fold> folds_;
  Matrix deviations_;  // 1 x columns of the sample
};

}  // namespace bayesmf::detail
