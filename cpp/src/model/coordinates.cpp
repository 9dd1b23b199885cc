#include "model/coordinates.hpp"

#include <cmath>

#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kRounding = 1e-12;  // of a column's sum of squares

// The first of the scaled covariates and a constant, which is first or last among them, that those
// before it explain. It is their number if there is none.
Index first_dependent(const Profile& data, const Matrix& gains, bool constant_first) {
  const Index count = gains.size(), constant = constant_first ? 0 : count;
  Matrix products(count + 1, count + 1, 1.0);
  for (Index c = 0; c < count; ++c) {
    const Index at = c + constant_first;
    products(at, constant) = products(constant, at) =
        data.covariates.first[c] * gains[c] / data.shape.rows;
    for (Index e = 0; e < count; ++e)
      products(at, e + constant_first) =
          data.covariates.means(c, e) * gains[c] * gains[e] / data.shape.rows;
  }
  for (Index c = 0; c <= count; ++c) {
    if (!(square(cholesky(top_left(products, c + 1, c + 1))(c, c)) >
          kRounding * products(c, c) + 1e-50))
      return c;
  }
  return count + 1;
}

}  // namespace

std::vector<Index> Coordinates::fixed_on(Side side, Index rank) const {
  std::vector<Index> fixed;
  for (Index k = 0; k < n_fixed(); ++k) {
    const bool on_columns = (k == 1 && n_offsets() > 1) || k >= n_fixed() - n_known();
    if (on_columns == (side == Side::columns)) fixed.push_back(rank + k);
  }
  return fixed;
}

std::vector<Index> Coordinates::components(Index rank) const {
  std::vector<Index> places;
  for (Index k = n_fixed() - n_known(); k < n_fixed(); ++k) places.push_back(rank + k);
  for (Index k = 0; k < rank; ++k) places.push_back(k);
  return places;
}

Matrix Coordinates::components_first(Index rank) const {
  std::vector<Index> order = components(rank);
  for (Index k = 0; k < n_fixed() - n_known(); ++k) order.push_back(rank + k);
  return selection(rank + n_fixed(), order);
}

Matrix Coordinates::score_units(Index rank) const {
  Matrix units(1, rank + n_fixed(), score_unit);
  Index k = rank;
  if (n_offsets() > 0) units[k++] = 1.0;
  if (n_offsets() > 1) units[k++] = sample_offset_unit;
  for (Index c = 0; c < n_covariates(); ++c) units[k++] = 1 / covariate_gains[c];
  for (Index c = 0; c < n_known(); ++c) units[k++] = 1 / known_sizes[c];
  return units;
}

Coordinates coordinates_of(const Profile& data, Center center, const Matrix& known) {
  Matrix gains(1, data.covariates.first.size()), means(1, gains.size()), sizes(1, known.columns());
  for (Index c = 0; c < gains.size(); ++c) {
    const double mean = center == Center::none ? 0.0 : data.covariates.first[c] / data.shape.rows;
    const double second = data.covariates.means(c, c) / data.shape.rows;
    // What is left of a constant is only rounding, and check_covariates refuses it.
    gains[c] = second > 0
                   ? 1 / std::sqrt(std::max(second - square(mean), 1e-3 * kRounding * second))
                   : 1.0;
    means[c] = mean * gains[c];
  }
  for (Index k = 0; k < sizes.size(); ++k) {
    double norm = 0.0;
    for (Index j = 0; j < known.rows(); ++j) norm = std::hypot(norm, known(j, k) * data.gains[j]);
    sizes[k] = norm > 0 ? norm / std::sqrt(known.rows()) : 1.0;
  }
  return {center, gains, means, known, sizes, data.score_unit, data.common_unit};
}

void check_covariates(const Profile& data, const Coordinates& coordinates) {
  const bool centered = coordinates.n_offsets() > 0;
  const Index dependent = first_dependent(data, coordinates.covariate_gains, centered) - centered;
  require(dependent >= coordinates.n_covariates(), "The covariates are collinear: column ",
          dependent, " of them follows from those before it",
          centered ? " and the offsets that center adds" : "",
          ", so their effects cannot be told apart. Leave it out.");
}

bool has_own_level(const Profile& data, const Coordinates& coordinates) {
  return coordinates.n_offsets() > 0 ||
         first_dependent(data, coordinates.covariate_gains, false) <= coordinates.n_covariates();
}

}  // namespace bayesmf::detail
