#include "impute/categories.hpp"

#include <set>

#include "data/rows.hpp"
#include "support/minimize.hpp"
#include "support/require.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {
namespace {

// Calls visit(the category's first indicator, its first row of the softmax, its number of levels).
template <class Visit>
void for_each_category(const Layout& layout, const Visit& visit) {
  for (Index column = 0, row = 0; column < layout.table_width(); ++column) {
    if (!layout.levels(column)) continue;
    const Index n = layout.levels(column)->size();
    visit(layout.first(column), row, n);
    row += n;
  }
}

void to_chances(double* scores, Index n) {
  const double top = *std::max_element(scores, scores + n);
  double total = 0.0;
  for (Index k = 0; k < n; ++k) total += scores[k] = std::exp(scores[k] - top);
  for (Index k = 0; k < n; ++k) scores[k] /= total;
}

}  // namespace

Layout::Layout(const Imputer& model) : levels_(model.n_observed.size()) {
  for (const Category& category : model.categories) levels_[category.column] = &category.levels;
  for (Index column = 0; column < table_width(); ++column) {
    firsts_.push_back(width());
    const Index indicators = levels_[column] ? levels_[column]->size() - 1 : 0;
    origins_.insert(origins_.end(), std::max<Index>(indicators, 1), column);
  }
}

std::vector<bool> Layout::are_indicators() const {
  std::vector<bool> marks;
  for (const Index column : origins_) marks.push_back(levels_[column] != nullptr);
  return marks;
}

void Layout::set_level(Index column, Index level, double* row) const {
  for (Index j = first(column); j < width() && origins_[j] == column; ++j)
    row[j] = j - first(column) + 1 == level;
}

std::vector<Category> categories_of(const MatrixView& X, std::vector<Index> columns) {
  constexpr std::size_t kMostLevels = 1000;  // each is a column of every predictor
  const Shape shape = shape_of(X);
  std::vector<std::optional<std::set<double>>> levels(shape.columns);
  for (const Index j : columns) {
    require(j >= 0 && j < shape.columns, "categorical names column ", j, ", but X has ",
            shape.columns, " columns.");
    levels[j].emplace();
  }
  for (Index i = 0; i < shape.rows && !columns.empty(); ++i) {
    for_each_observed(X, i, [&](Index j, double x) {
      if (levels[j]) levels[j]->insert(x);
    });
  }
  std::vector<Category> categories;
  for (Index j = 0; j < shape.columns; ++j) {
    if (!levels[j] || levels[j]->empty()) continue;
    require(levels[j]->size() <= kMostLevels, "Column ", j, " has ", levels[j]->size(),
            " levels, but a category may have ", kMostLevels, ". Merge its rare levels.");
    categories.push_back({j, {levels[j]->begin(), levels[j]->end()}});
  }
  return categories;
}

// All categories' regressions are one problem, so that two matrix products give its gradient.
Matrix fit_softmax(const Layout& layout, const Matrix& features, const Matrix& cells) {
  // The precision of each slope's prior. From 1 to 10, the share of wrong levels differs by 0.003.
  constexpr double kRidge = 3.0;
  const Index width = layout.width();
  Index n_levels = 0;
  for_each_category(layout, [&](Index, Index, Index n) { n_levels += n; });
  if (n_levels == 0) return {};
  const auto loss = [&](const Matrix& slopes, Matrix& gradient) {
    Matrix errors = product_transposed(features, slopes);
    double total = 0.0;
    for_each_category(layout, [&](Index first, Index row, Index n) {
      for (Index i = 0; i < cells.rows(); ++i) {
        double* own = errors.row(i) + row;
        if (is_missing(cells(i, first))) {
          std::fill_n(own, n, 0.0);
          continue;
        }
        const double* indicators = cells.row(i) + first;
        const Index level = (std::find(indicators, indicators + n - 1, 1.0) - indicators + 1) % n;
        to_chances(own, n);
        total -= std::log(own[level] + 1e-300);
        own[level] -= 1;
      }
    });
    gradient = inner_products(errors, features);
    for_each_category(layout, [&](Index first, Index row, Index n) {
      for (Index k = row; k < row + n; ++k) {
        for (Index j = 0; j < width; ++j) {
          total += kRidge / 2 * square(slopes(k, j));
          gradient(k, j) += kRidge * slopes(k, j);
        }
        std::fill_n(gradient.row(k) + first, n - 1, 0.0);  // a category does not predict itself
      }
    });
    return total;
  };
  return minimize(loss, Matrix(n_levels, width + 1), {25, 1.0, 0.1});
}

// The chances at the features' means would be too sure where a telling feature is missing. So they
// are averaged over a few points, which are the same Latin hypercube sample for every row.
Matrix softmax_chances(const Layout& layout, const Matrix& softmax, const Forecast& features) {
  constexpr Index kPoints = 8;
  Matrix chances(features.mean.rows(), layout.width()), errors(kPoints, softmax.columns());
  Random random(0, 0);
  for (Index j = 0; j < errors.columns(); ++j) {
    const std::vector<Index> order = shuffled(indices({0, kPoints}), random);
    for (Index p = 0; p < kPoints; ++p)
      errors(p, j) = gaussian_quantile((order[p] + 0.5) / kPoints);
  }
  for (Index p = 0; p < kPoints; ++p) {
    Matrix point = features.mean.clone();
    for (Index cell = 0; cell < point.size(); ++cell)
      point[cell] += errors(p, cell % point.columns()) * std::sqrt(features.variance[cell]);
    Matrix scores = product_transposed(point, softmax);
    for_each_category(layout, [&](Index first, Index row, Index n) {
      for (Index i = 0; i < scores.rows(); ++i) {
        to_chances(scores.row(i) + row, n);
        for (Index k = 1; k < n; ++k) chances(i, first + k - 1) += scores(i, row + k) / kPoints;
      }
    });
  }
  return chances;
}

}  // namespace bayesmf::detail::imputer
