#include "fit/monitor.hpp"

#include <cmath>

namespace bayesmf::detail {

void Fingerprint::require_same(const Profile& data) const {
  const Index columns = data.checksum.size();
  bool same =
      n_observed.size() == columns && checksum.size() == columns && energy.size() == columns;
  for (Index j = 0; same && j < columns; ++j) {
    same = n_observed[j] == data.n_observed[j] &&
           std::abs(energy[j] - data.energy[j]) <= 1e-11 * data.energy[j] &&
           std::abs(checksum[j] - data.checksum[j]) <=
               1e-11 * std::sqrt(data.n_observed[j] * data.energy[j]);
  }
  require(same,
          "The checkpoint is of other data. Delete it, or name another file, to start afresh.");
}

}  // namespace bayesmf::detail
