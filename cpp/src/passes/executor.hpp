// Where the rows are: in memory, on disk or on a cluster. A fit knows nothing else of them.
#pragma once

#include <any>
#include <functional>

#include "data/censoring.hpp"
#include "passes/count_requests.hpp"

namespace bayesmf::detail {

using Request = std::variant<SumColumns, Gather, Store, Fetch, SampleResiduals, Sweep, Probe,
                             Curvature, ScreenCells, Settle, MeasureRows, SurveyCounts, SweepCounts,
                             InspectCounts, ProfileDispersions, ScreenCounts, MeasureCounts>;
using Reply = std::variant<ColumnTotals, Listed, Factor, SweepSums, ScreenSums, CountTotals,
                           CountSums, DispersionCurves>;

// Whether a request looks at the matrix, and whether it makes new row posteriors.
bool reads_cells(const Request& request);
bool makes_rows(const Request& request);

void add(Reply& total, const Reply& later);

// A reply, with the new row posteriors if the request makes any.
template <class Found>
struct Answer : Found {
  Handle rows;
};

struct AnyAnswer {
  Reply reply;
  Handle rows;
};

class Executor {
 public:
  virtual ~Executor() = default;
  virtual Shape shape() const = 0;
  // From now on the passes see the cells as `prepared` makes them.
  virtual void censor(const Censoring& censoring) = 0;

  // Puts the request to every block of rows, and adds up their replies.
  template <class Asked>
  Answer<typename Asked::Reply> run(const Asked& request) {
    const AnyAnswer answer = run_any(Request(std::in_place_type<Asked>, request));
    return {std::get<typename Asked::Reply>(answer.reply), answer.rows};
  }
  virtual AnyAnswer run_any(const Request& request) = 0;
};

// Some consecutive rows of the matrix, and the means to work on them.
struct RowBlock {
  Observations cells;
  Index first_row = 0;
  int threads = 1;
  std::function<void()> poll;
  // If not null, keeps what a sweep derives from the columns, for sweeps that do not change them.
  std::any* column_cache = nullptr;

  Index rows() const { return shape_of(cells.values).rows; }
};

// The handles of the request and of its answer are RowStates of this block.
AnyAnswer answer_any(const RowBlock& block, const Request& request);

const RowState& row_state(const Handle& handle);

// The posteriors that a pass begins from, in new storage.
Factor incoming_rows(const RowBlock& block, const RowSource& source, bool with_covariances);

// The same for a pass that compares them with the cells, with their list of left-out ones.
RowState first_rows(const RowBlock& block, const Comparison& fit);

// The whole matrix as one block in memory.
class LocalExecutor : public Executor {
 public:
  LocalExecutor(const Observations& X, int threads, std::function<void()> poll)
      : original_(X), block_{X, 0, threads, std::move(poll)} {}
  Shape shape() const override { return shape_of(block_.cells.values); }
  AnyAnswer run_any(const Request& request) override { return answer_any(block_, request); }
  void censor(const Censoring& censoring) override {
    block_.cells = prepared(original_, censoring);
  }

 private:
  Observations original_;
  RowBlock block_;
};

}  // namespace bayesmf::detail
