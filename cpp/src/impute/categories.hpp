// Categories. Each is replaced by an indicator column for every level but its first, which the
// predictors of numbers then fill. A softmax regression gives a second opinion on the levels.
#pragma once

#include "impute/cells.hpp"

namespace bayesmf::detail::imputer {

// Where the columns of the caller's table are among the imputer's own.
class Layout {
 public:
  explicit Layout(const Imputer& model);

  Index width() const { return origins_.size(); }
  Index table_width() const { return levels_.size(); }
  const std::vector<Index>& origins() const { return origins_; }
  std::vector<bool> are_indicators() const;

  // These take a column of the table. `levels` is null for a column of numbers.
  Index first(Index column) const { return firsts_[column]; }
  const std::vector<double>* levels(Index column) const { return levels_[column]; }
  // Sets the indicators in a row of the imputer's columns.
  void set_level(Index column, Index level, double* row) const;

 private:
  std::vector<Index> origins_, firsts_;
  std::vector<const std::vector<double>*> levels_;
};

std::vector<Category> categories_of(const MatrixView& X, std::vector<Index> columns);

// `features` are the rows of `cells`, completed and standardized, with a last column of ones.
Matrix fit_softmax(const Layout& layout, const Matrix& features, const Matrix& cells);
// The chances of the levels, in the places of their indicators.
Matrix softmax_chances(const Layout& layout, const Matrix& softmax, const Forecast& features);

}  // namespace bayesmf::detail::imputer
