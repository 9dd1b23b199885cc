// Fits of a noise model to a sample of the matrix, scored on cells that they have not seen.
#pragma once

#include <deque>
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

// Over the cell's known deviation, or else its column's.
struct HeldOutError {
  double about_median, about_mean;  // of the noise
  bool wild;
};

struct Candidate {
  NoiseModel model;
  const Problem* problem = nullptr;  // of the first fold
  State state;                       // and its fit
  std::size_t folds = 0;
  double bound = 0.0;  // for each training cell, in the data's units
  // Of the held-out cells.
  double held_out = 0.0;     // their number
  double log_density = 0.0;  // the mean
  double mean_error = 0.0;   // in the data's units
  std::vector<HeldOutError> errors;

  bool is_gaussian() const { return model.recipe.family == NoiseFamily::gaussian; }
};

class CrossValidation {
 public:
  CrossValidation(const Problem& problem, double cells, Monitor& monitor);

  // On the first fold alone, which is enough to tell whether any other model is worth trying.
  Candidate begin(const NoiseModel& model);
  // On the folds that it has not had.
  void finish(Candidate& candidate);

 private:
  // A fold's training cells under one scaling, and the start that its robust fits share.
  struct Setting {
    Problem problem;
    std::optional<RobustStart> start;
  };
  struct Fold {
    Holdout holdout;
    LocalExecutor executor;
    Profile data;
    std::optional<Setting> settings[2][2];  // by whether columns and rows have scales
  };

  void add_fold(Candidate& candidate);
  Setting& setting_of(Fold& fold, const Scaling& scaling) const;
  State start_of(Setting& setting, const NoiseRecipe& recipe) const;
  void score(const Problem& sample, const GaussianRun& run, const Matrix& cells,
             Candidate& candidate) const;

  const Problem& whole_;
  Monitor& monitor_;
  std::deque<Fold> folds_;
  Matrix deviations_;  // 1 x columns of the sample
};

}  // namespace bayesmf::detail
