// What the nearest training rows know that no smooth model does, as when a specimen was measured
// twice. These predictors begin from the mixtures' prediction, and work in the logarithmic view.
#pragma once

#include "impute/cells.hpp"

namespace bayesmf::detail::imputer {

class Neighbours {
 public:
  explicit Neighbours(const Donors& donors);

  // Both results come with the mixtures' prediction of the row's missing values, and leave with
  // their own. A donor that is the row itself is left out.
  // - `duplicates` weighs the donors that have the cell by their inverse distance to the fourth
  //   power, so that they count only when very near.
  // - `kriging` interpolates the nearest donors' differences from the mixtures' prediction.
  void predict(const double* row, double* duplicates, double* kriging) const;

 private:
  struct Near {
    float distance;  // the mean square difference
    Index donor;
    bool operator<(const Near& other) const { return distance < other.distance; }
  };

  std::vector<Near> nearest(const double* row) const;
  bool is_same(const double* row, Index donor) const;
  Matrix kriging_weights(const double* row, const std::vector<Near>& near) const;

  Donors donors_;
  Index stride_;
  std::vector<float> values_, weights_;  // a row for each column
};

}  // namespace bayesmf::detail::imputer
