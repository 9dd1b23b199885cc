// A fit's link to its caller: progress goes out, and a request to stop or to save comes in.
#pragma once

#include <functional>
#include <optional>

#include "model/profile.hpp"

namespace bayesmf::detail {

// Tells the caller of progress, and remembers being told to stop.
class Monitor {
 public:
  explicit Monitor(const Callbacks& callbacks) : callbacks_(callbacks) {}
  const Callbacks& callbacks() const { return callbacks_; }
  bool stopped() const { return stopped_; }
  void report(const Progress& progress) {
    if (callbacks_.progress && !stopped_) stopped_ = callbacks_.progress(progress);
  }

 private:
  Callbacks callbacks_;
  bool stopped_ = false;
};

// Between iterations, `save` gets the fit's whole state whenever `due` says so.
struct Checkpoints {
  std::optional<Record> resume;
  std::function<bool()> due;
  std::function<void(const Record&)> save;
};

// The column sums by which a checkpoint knows its data.
struct Fingerprint {
  Matrix n_observed, checksum, energy;

  static Fingerprint of(const Profile& data) {
    return {data.n_observed, data.checksum, data.energy};
  }
  // Throws std::invalid_argument unless it is that of `data`.
  void require_same(const Profile& data) const;
};
BAYESMF_RECORD(Fingerprint, s.n_observed, s.checksum, s.energy)

inline constexpr Index kDefaultMostRank = 50;

struct Fitted {
  Posterior posterior;  // but for the scores, which stay with the executor
  Handle scores;
};

}  // namespace bayesmf::detail
