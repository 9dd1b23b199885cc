// Sharing a block's rows among threads that each keep sums of their own.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "passes/executor.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {

// Threads take turns at runs of this many rows, so that rows sorted by depth keep them all busy.
inline constexpr Index kRunOfRows = 16;
// Between two looks for an interrupt, a thread does at most this many rows and multiply-adds. Its
// column sums then move into doubles, before those in floats lose digits.
inline constexpr Index kMostRowsAtOnce = 16384;
inline constexpr double kMostWorkAtOnce = 2e9;

inline double stored_in_row(const MatrixView& X) {
  return std::visit(
      [](const auto& view) {
        if constexpr (kIsSparse<std::decay_t<decltype(view)>>) {
          return 1.0 + static_cast<double>(view.offsets[view.rows] - view.offsets[0]) / view.rows;
        } else {
          return static_cast<double>(view.columns);
        }
      },
      X);
}

// Makes a Worker from the block and `arguments` for each thread, gives it runs of the `chosen`
// rows to `work` on, and has it `flush` now and then and at the end. Returns the workers.
template <class Worker, class... Arguments>
auto work_on_rows(const RowBlock& block, const std::vector<Index>& chosen, double work_for_row,
                  const Arguments&... arguments) {
  const auto rows = static_cast<Index>(chosen.size());
  const int threads = threads_for(block.threads, work_for_row * rows);
  const Index at_once = threads * std::clamp(static_cast<Index>(kMostWorkAtOnce / work_for_row),
                                             kRunOfRows, kMostRowsAtOnce);
  std::vector<std::unique_ptr<Worker>> workers(threads);
  for (Index first = 0; first < rows; first += at_once) {
    if (block.poll) block.poll();
    const Index end = std::min(first + at_once, rows);
    run_team(threads, [&](const Team& team) {
      auto& worker = workers[team.rank];
      if (!worker) worker = std::make_unique<Worker>(block, arguments...);
      for (Index i = first + team.rank * kRunOfRows; i < end; i += team.size * kRunOfRows)
        worker->work(&chosen[i], std::min(kRunOfRows, end - i));
      worker->flush();
    });
  }
  workers.erase(std::remove(workers.begin(), workers.end(), nullptr), workers.end());
  return workers;
}

}  // namespace bayesmf::detail
