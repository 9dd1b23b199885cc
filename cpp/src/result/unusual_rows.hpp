// From a row's distances to a p-value. Under the model, the sum of its two squared distances is
// chi-squared, with a degree of freedom for each observed cell. Real rows have heavier tails, so
// that is only a scale on which rows with different missing values can be compared. The training
// rows then say what is usual on it.
#pragma once

#include <vector>

#include "passes/requests.hpp"

namespace bayesmf::detail {

// For a row of the table of distances: a standard Gaussian under the model. A training row is
// first given the residuals that it would have had as a new one.
double unusualness(const double* distances, bool is_training_row);

// Posterior::row_quantiles, from the training rows' distances.
Matrix row_quantiles(const Matrix& distances);

double p_value(double unusualness, const Matrix& row_quantiles);

}  // namespace bayesmf::detail
