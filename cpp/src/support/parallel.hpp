// All use of threads.
#pragma once

#include <functional>

#include "support/numbers.hpp"

namespace bayesmf::detail {

class Barrier;

// One thread's place among those that share a piece of work.
struct Team {
  int rank = 0;
  int size = 1;
  Barrier* meeting = nullptr;  // shared by the team, if it has more than one thread

  void barrier() const;
  // This thread's part of [0, n), cut at multiples of `grain`.
  Range share(Index n, Index grain = 1) const;
};

// Runs `body` on at most `threads` threads, and rethrows the first exception outside them. A body
// that waits at a barrier must not throw, so it allocates nothing.
void run_team(int threads, const std::function<void(const Team&)>& body);

// `requested`, or default_threads() for 0.
int available_threads(int requested);

// How many of `threads` are worth waking for this many multiply-adds.
int threads_for(int threads, double work);

// Calls body(i) for each i below n, given the multiply-adds of one call.
template <class Body>
void for_each_index(Index n, int threads, double work, const Body& body) {
  run_team(threads_for(threads, work * n), [&](const Team& team) {
    for (auto [i, end] = team.share(n); i < end; ++i) body(i);
  });
}

}  // namespace bayesmf::detail
