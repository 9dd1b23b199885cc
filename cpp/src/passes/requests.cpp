#include "passes/requests.hpp"

#include "support/linalg.hpp"

namespace bayesmf::detail {

void add(ColumnTotals& total, const ColumnTotals& later) {
  add(total.sums, later.sums);
  total.empty_rows += later.empty_rows;
  total.infinite_cells += later.infinite_cells;
  total.largest = stacked(total.largest, later.largest);
  add(total.covariates, later.covariates);
}

void add(Listed& total, const Listed& later) {
  total = {stacked(total.cells, later.cells), stacked(total.covariates, later.covariates)};
}

void add(ScreenSums& total, const ScreenSums& later) {
  add(total.n_left_out, later.n_left_out);
  add(total.kept_energy, later.kept_energy);
}

void add(Factor& total, const Factor& later) {
  if (later.mean.rows() > 0) total.form = later.form;
  for (const auto part : {&Factor::mean, &Factor::covariance, &Factor::noise_scales})
    total.*part = stacked(total.*part, later.*part);
}

void add(SweepSums& total, const SweepSums& later) {
  add(total.noise.components, later.noise.components);
  total.noise.log_evidence += later.noise.log_evidence;
  total.noise.weight += later.noise.weight;
  total.noise.squared_score += later.noise.squared_score;
  total.pulled_squares += later.pulled_squares;
  add(total.row_sums, later.row_sums);
  add(total.row_scales, later.row_scales);
  if (!later.row_fits.empty()) total.row_fits = stacked(total.row_fits, later.row_fits);
  for (const auto part :
       {&SweepSums::column_gram, &SweepSums::column_rhs, &SweepSums::column_square,
        &SweepSums::column_shift, &SweepSums::stand_in_energy})
    add(total.*part, later.*part);
}

}  // namespace bayesmf::detail
