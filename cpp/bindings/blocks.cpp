// Fits whose rows are in blocks that Python looks after: on disk, or on a Dask cluster.
#include "convert.hpp"
#include "methods/gamma/fit.hpp"
#include "methods/gaussian/fit.hpp"
#include "model/checks.hpp"
#include "support/parallel.hpp"

namespace bayesmf::bindings {
namespace {

using namespace detail;

// A request as it goes to a block. Its row posteriors travel apart from it.
struct Message {
  Request request;
  Censoring censoring;
  bool reads_cells = true, makes_rows = false;
};
BAYESMF_RECORD(Message, s.request, s.censoring, s.reads_cells, s.makes_rows)
constexpr const char *kRowsKey = "request.rows.stored", *kSurrogateKey = "request.surrogate";

// See bayesmf._sources.protocol.Executor for the other side.
class PythonExecutor : public Executor {
 public:
  explicit PythonExecutor(const py::object& executor) : executor_(executor) {
    std::tie(shape_.rows, shape_.columns) = executor.attr("shape").cast<std::pair<Index, Index>>();
    shape_.single_precision = executor.attr("single_precision").cast<bool>();
    shape_.implicit_zeros = sparse_zeros_ = executor.attr("implicit_zeros").cast<bool>();
  }

  Shape shape() const override { return shape_; }

  AnyAnswer run_any(const Request& request) override {
    const WithGil gil;
    const py::dict message =
        dict_of(Message{request, censoring_, reads_cells(request), makes_rows(request)});
    const auto take = [&](const char* key) { return message.attr("pop")(key, py::none()); };
    const py::object rows = take(kRowsKey), surrogate = take(kSurrogateKey);
    const py::tuple answer = call(executor_.attr("run"), message, rows, surrogate);
    return {from_dict<Reply>(answer[0]), handle_of(answer[1])};
  }

  void censor(const Censoring& censoring) override {
    censoring_ = censoring;
    shape_.implicit_zeros = sparse_zeros_ && !censoring.any() && censoring.trimmed_rows.empty();
  }

 private:
  Censoring censoring_;  // which goes with every pass
  py::handle executor_;
  Shape shape_;
  bool sparse_zeros_ = false;  // before any censoring
};

// `keeper` is None, or has resume() -> dict or None, due() -> bool and save(dict).
Checkpoints checkpoints_of(const py::object& keeper) {
  Checkpoints checkpoints;
  if (keeper.is_none()) return checkpoints;
  if (const py::object saved = call(keeper.attr("resume")); !saved.is_none())
    checkpoints.resume = to_record(py::dict(saved));
  checkpoints.due = [keeper = py::handle(keeper)] {
    const WithGil gil;
    return call(keeper.attr("due")).cast<bool>();
  };
  checkpoints.save = [keeper = py::handle(keeper)](const Record& record) {
    const WithGil gil;
    call(keeper.attr("save"), to_dict(record));
  };
  return checkpoints;
}

template <class Options>
py::tuple fit_blocks(const py::object& blocks, const py::dict& settings, const py::object& progress,
                     const py::object& keeper) {
  PythonExecutor executor(blocks);
  const auto options = from_dict<Options>(settings);
  check(options, executor.shape());
  const Callbacks callbacks = callbacks_of(progress);
  const Checkpoints checkpoints = checkpoints_of(keeper);
  const Fitted fitted =
      without_gil([&] { return fit_batch(executor, options, callbacks, checkpoints); });
  return py::make_tuple(dict_of(fitted.posterior), object_of(fitted.scores));
}

py::tuple run_one_block(const py::object& X, Index first_row, const py::dict& sent,
                        const py::object& rows, const py::object& surrogate, int threads) {
  RowBlock block{{view_of(X), sides_of(X)},
                 first_row,
                 available_threads(threads),
                 callbacks_of(py::none()).poll};
  Record record = to_record(sent);
  for (const auto& [key, held] : {std::pair{kRowsKey, rows}, std::pair{kSurrogateKey, surrogate}}) {
    if (!held.is_none())
      record[key] = Handle(std::make_shared<RowState>(from_dict<RowState>(held)));
  }
  const Message message = from_record<Message>(record);
  const AnyAnswer answer = without_gil([&] {
    if (std::holds_alternative<SumColumns>(message.request)) check(block.cells.values);
    if (message.reads_cells) block.cells = prepared(block.cells, message.censoring, first_row);
    return answer_any(block, message.request);
  });
  return py::make_tuple(dict_of(answer.reply),
                        answer.rows ? py::object(dict_of(row_state(answer.rows))) : py::none());
}

py::dict add_statistics(const py::iterable& parts) {
  Reply total;
  const py::object next = py::module_::import("builtins").attr("next"), remaining = py::iter(parts);
  while (true) {
    const py::object part = call(next, remaining, py::none());
    if (part.is_none()) return dict_of(total);
    add(total, from_dict<Reply>(part));
  }
}

}  // namespace

void bind_blocks(py::module_& module) {
  module.def("fit_robust_blocks", fit_blocks<RobustOptions>);
  module.def("fit_nmf_blocks", fit_blocks<NmfOptions>);
  module.def("fit_counts_blocks", fit_blocks<CountOptions>);
  module.def("run_block", run_one_block);
  module.def("add_statistics", add_statistics);
}

}  // namespace bayesmf::bindings
