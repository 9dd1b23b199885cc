// Independent jobs of unequal length, shared among threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

#include "bayesmf/options.hpp"
#include "support/numbers.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail::imputer {

struct Workers {
  int threads = 1;
  std::function<void()> poll;

  // Calls job(i) for each i below n, given the multiply-adds of one call. The threads pause several
  // times a second, so that the caller can look for an interrupt.
  template <class Job>
  void run(Index n, double work, const Job& job) const {
    using Clock = std::chrono::steady_clock;
    std::atomic<Index> next{0};
    while (next < n) {
      if (poll) poll();
      const auto pause = Clock::now() + std::chrono::milliseconds(300);
      run_team(threads_for(threads, work * static_cast<double>(n)), [&](const Team&) {
        for (Index i = next++; i < n; i = next++) {
          job(i);
          if (Clock::now() > pause) break;
        }
      });
    }
  }

  // Calls job(rows) for runs that cover a table, each long enough to reuse a mixture in cache.
  template <class Job>
  void for_each_run(Index rows, Index columns, const Job& job) const {
    const Index run = std::clamp<Index>((1 << 16) / columns, 16, 256);
    this->run(divide_up(rows, run), 4e3 * run * columns,
              [&](Index r) { job(Range{r * run, std::min(rows, (r + 1) * run)}); });
  }
};

}  // namespace bayesmf::detail::imputer
