// Where the rows are. The loop knows nothing else of them.
#pragma once

#include <any>
#include <functional>

#include "data/censoring.hpp"
#include "passes/pass.hpp"

namespace bayesmf::detail {

class Executor {
 public:
  virtual ~Executor() = default;
  virtual Shape shape() const = 0;
  // Runs the pass on every block of rows, and adds up their statistics.
  virtual Outcome run(const Pass& pass) = 0;
  // From now on the passes see the cells as `prepared` makes them.
  virtual void censor(const Censoring& censoring) = 0;
};

// Some consecutive rows of the matrix, and the means to work on them.
struct RowBlock {
  Observations cells;
  Index first_row = 0;
  int threads = 1;
  std::function<void()> poll;
  // If not null, keeps what a sweep derives from the columns, for passes that do not change them.
  std::any* column_cache = nullptr;
};

// The handles of the pass and of its outcome are RowStates of this block.
Outcome run_block(const RowBlock& block, const Pass& pass);

const RowState& row_state(const Handle& handle);

// The whole matrix as one block in memory.
class LocalExecutor : public Executor {
 public:
  LocalExecutor(const Observations& X, int threads, std::function<void()> poll)
      : given_(X), block_{X, 0, threads, std::move(poll)} {}
  Shape shape() const override { return shape_of(block_.cells.values); }
  Outcome run(const Pass& pass) override { return run_block(block_, pass); }
  void censor(const Censoring& censoring) override { block_.cells = prepared(given_, censoring); }

 private:
  Observations given_;
  RowBlock block_;
};

}  // namespace bayesmf::detail
