// What earlier and later rows of a time series say about its missing values.
//
// Each group of columns is a vector autoregression. A column depends on all columns of the two rows
// before, and on its own average at the same time in other periods. Given those averages, the
// missing values are jointly Gaussian with a banded precision matrix, so one Cholesky factorization
// gives their means, variances and draws. Series are in the data's units.
#pragma once

#include "impute/cells.hpp"
#include "impute/jobs.hpp"

namespace bayesmf::detail::imputer {

inline bool is_time_series(const Imputer& model) { return model.groups[0].dynamics.has_value(); }
Index count_regressors(Index columns, Index periods);

// The values that the autoregression is given. A censored cell is its limit. A cell that `screened`
// lacks comes back if one beside it in time is similar, though not the same as a stuck sensor's is.
Matrix trusted_in_time(const Columns& columns, const Cells& series, const Cells& screened);

void fit_dynamics(Imputer& model, const Matrix& series, std::uint32_t seed, const Workers& workers);

// The posterior of one group's missing values, in the order of their cells.
class Gaps {
 public:
  // `values` has NaN where missing. `guess` has a value there, for the averages of other periods.
  Gaps(const Dynamics& dynamics, const std::vector<Index>& periods, const Matrix& values,
       const Matrix& guess);

  // Each is `values` with these in place of its NaN.
  Matrix means() const { return filled(means_); }
  Matrix variances() const;
  Matrix draw(Random& random) const;

 private:
  void factorize();
  std::vector<double> solve_upper(std::vector<double> right) const;
  Matrix filled(const std::vector<double>& missing) const;
  Index width(Index h) const { return starts_[h + 1] - starts_[h]; }

  Matrix values_;
  std::vector<Index> cells_;
  // Row h of the precision's upper triangle, and then of its factor, from the diagonal on.
  std::vector<double> band_;
  std::vector<Index> starts_;
  std::vector<double> means_;
};

class SeriesPosterior {
 public:
  SeriesPosterior(const Imputer& model, const Matrix& series, const Workers& workers);

  const Forecast& forecast() const { return forecast_; }
  // The errors of one joint draw, each over its own deviation.
  Matrix draw_errors(Random random) const;

 private:
  const Imputer& model_;
  std::vector<std::optional<Gaps>> gaps_;  // by group
  Forecast forecast_;
};

}  // namespace bayesmf::detail::imputer
