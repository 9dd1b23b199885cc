// What the nearest training rows know that no smooth model does, as when a specimen was measured
// twice. These predictors begin from the mixtures' prediction, and work in the logarithmic view.
#pragma once

#include "impute/cells.hpp"

namespace bayesmf::detail::imputer {

class Neighbours {
 public:
  explicit Neighbours(const Donors& donors);

  // Each matrix comes with the mixtures' prediction at the holes of `values`, and leaves with its
  // own. A donor that is the row itself is left out.
  struct Predictions {
    // From donors that have the cell, each weighted by its inverse distance to the fourth power, so
    // that they count only when very near.
    Matrix duplicates;
    // From the nearest donors' differences from the mixtures' prediction, interpolated by kriging.
    Matrix rough, smooth;
  };
  void predict(const Matrix& values, Predictions& predictions) const;

 private:
  struct Near {
    float distance;  // the mean square difference
    Index donor;
    bool operator<(const Near& other) const { return distance < other.distance; }
  };

  std::vector<Near> nearest(const double* row) const;
  bool is_same(const double* row, Index donor) const;
  std::vector<float> scaled_distances(const double* row, const std::vector<Near>& near) const;

  Donors donors_;
  Index stride_;
  std::vector<float> values_, weights_;  // a row for each column
};

}  // namespace bayesmf::detail::imputer
