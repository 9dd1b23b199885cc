// Finds the wild cells of one row, whose cells are the equations value = loadings . scores + noise.
//
// A residual cannot tell: a wild cell drags the scores toward itself, and its neighbours get the
// blame. So a cell is judged by its leave-one-out error. With its weight w and the scores'
// covariance S, its leverage is h = w v'Sv, and that error is r / (1 - h), with the variance
// 1 / (w (1 - h)). The worst cell is left out while it is beyond kWildLimit deviations, and cells
// that are no longer so far come back.
//
// The prior of each score is one more such equation, and is widened if it is the one that does not
// fit. That gives the prior heavy tails, and keeps a row with large scores from looking wild.
#pragma once

#include <functional>
#include <vector>

#include "kernels/aligned_matrix.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

class RowScreen {
 public:
  struct Cell {
    Index column;
    double value;        // less what the prior's mean predicts
    double weight;       // the inverse of its noise's variance
    double slack = 0.0;  // a further variance, which only its limit allows for
    // Roughly. A wild cell's residual is at least sqrt(1 - h) of the limit. The exact h is worked
    // out from 1 - leverage of the limit on, which allows for about twice this leverage.
    double leverage = 0.0;
    bool left_out = false;
  };

  // The variance that the doubt about a column's loadings gives a cell with these scores.
  using Doubt = std::function<double(Index column, const double* scores)>;

  // `loadings` has a row for each column, padded with zeros, and zeros at any fixed coordinate.
  RowScreen(const AlignedMatrix<double>& loadings, Index order, double most_row_factor,
            Doubt doubt = {});

  // Begins a row with this prior. The scores' covariance is the prior's, or else `covariance`.
  void begin(const double* prior_precision, const AlignedMatrix<double>* covariance = nullptr);
  // Changes that covariance, as a cell of this column and this weight, or its removal, does.
  void count_in(Index column, double weight);
  const AlignedMatrix<double>& covariance() const { return covariance_; }
  // v'Sv for a column.
  double variance_at(Index column);

  // Judges `cells`, all of which the covariance must count, or else only the scores. The row may
  // have `n_unlisted` more cells, which count but are not judged, and whose sum of
  // weight value loadings is `unlisted`.
  void run(bool judges_cells, Index n_unlisted = 0, const double* unlisted = nullptr);

  std::vector<Cell> cells;

  // After `run`. The scores are less the prior's mean.
  const double* scores() const { return vectors_.row(kScores); }
  const std::vector<double>& prior_precision() const { return precision_; }
  double limit() const { return limit_; }  // in deviations, for this row

 private:
  enum : Index { kScores, kGain, kSums, kUnit, kWithout, kVectors };

  // An equation is a cell's place in `cells`, or the complement ~k of a coordinate.
  struct Judgement {
    Index equation;
    double distance;  // its leave-one-out error over its limit
    double error, residual, variance;
    bool left_out;
  };

  double project(const double* v);
  void change_weight(double change, double variance, double residual);
  void solve(const double* unlisted);
  void prepare();
  void scan(Index n_unlisted);
  Judgement judge(Index equation);
  double flip(const Judgement& judged);
  std::vector<Judgement> suspects(bool judges_cells);

  const AlignedMatrix<double>& loadings_;
  const Index order_;
  const double most_row_factor_;
  const Doubt doubt_;
  AlignedMatrix<double> covariance_, vectors_;
  const double* prior_ = nullptr;
  std::vector<double> precision_;
  // For each cell, padded to whole packs: its value; the inverse of its variance; its squared
  // residual times that; and the share of the limit, squared, from which it is a suspect.
  std::vector<double> values_, sharpness_, sizes_, suspect_from_;
  std::vector<const double*> loadings_of_;
  double limit_ = 0.0;
};

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
