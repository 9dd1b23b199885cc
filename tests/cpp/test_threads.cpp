// Teams of threads meet at their barriers, pass on errors, and can be started from anywhere.
#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "bayesmf/machine.hpp"
#include "check.hpp"
#include "support/parallel.hpp"

using namespace bayesmf::detail;

namespace {

// Each round, every member writes its own slot and then reads all. Counts the stale reads.
int stale_reads(int threads) {
  std::vector<int> slots(threads);
  std::atomic<int> stale{0};
  run_team(threads, [&](const Team& team) {
    for (int round = 1; round <= 20; ++round) {
      slots[team.rank] = round;
      team.barrier();
      for (int rank = 0; rank < team.size; ++rank) stale += slots[rank] != round;
      team.barrier();
    }
  });
  return stale;
}

TEST_CASE("teams of changing sizes, from several threads, keep in step") {
  std::atomic<int> stale{0};
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&] {
      for (const int threads : {2, 5, 1, 3, 6, 2}) stale += stale_reads(threads);
    });
  }
  for (std::thread& caller : callers) caller.join();
  CHECK(stale == 0);
}

TEST_CASE("an error in any member reaches the caller, and the next team works") {
  const auto fail_in_last = [](const Team& team) {
    if (team.rank == team.size - 1) throw std::invalid_argument("the last");
  };
  CHECK_REFUSED(run_team(3, fail_in_last), "the last");
  CHECK(stale_reads(3) == 0);
}

TEST_CASE("a team has the threads that it asks for") {
  std::atomic<int> ranks{0};
  run_team(3, [&](const Team& team) { ranks += 1 << team.rank; });
  CHECK(ranks == 7);
  CHECK(bayesmf::default_threads() >= 1);
}

#ifndef __MINGW32__  // where a thread_local with a destructor is not safe
TEST_CASE("a pool ends with its caller") {
  const auto token = std::make_shared<int>();
  std::thread([&] {
    run_team(3, [&](const Team&) { thread_local const std::shared_ptr<int> held = token; });
    CHECK(token.use_count() == 4);
  }).join();
  for (int wait = 0; wait < 1000 && token.use_count() > 1; ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  CHECK(token.use_count() == 1);
}
#endif

TEST_CASE("a team inside a team has one thread") {
  std::atomic<int> outer{0}, inner{0};
  run_team(3, [&](const Team&) {
    ++outer;
    run_team(3, [&](const Team& team) { inner += team.size; });
  });
  CHECK(inner == outer);
}

}  // namespace
