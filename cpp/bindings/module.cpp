// The extension module. Structs cross as dicts: see convert.hpp.
#include <pybind11/stl.h>

#include "apply/answers.hpp"
#include "bayesmf/bayesmf.hpp"
#include "convert.hpp"
#include "methods/gamma/problem.hpp"
#include "model/checks.hpp"
#include "result/ambiguity.hpp"
#include "stream/memory.hpp"

namespace bayesmf::bindings {

void bind_blocks(py::module_& module);
void bind_imputer(py::module_& module);
void bind_special(py::module_& module);

namespace {

using Indices = py::array_t<Index, py::array::c_style | py::array::forcecast>;

struct Stream {
  StreamPosterior posterior;
};

template <class Options>
py::dict fit_matrix(const py::object& X, const py::dict& settings, const py::object& progress) {
  const MatrixView view = view_of(X);
  const SideData sides = sides_of(X);
  const auto options = from_dict<Options>(settings);
  const Callbacks callbacks = callbacks_of(progress);
  return dict_of<Posterior>(without_gil([&] { return fit(view, sides, options, callbacks); }));
}

template <class Result>
Result on_rows(Result (*function)(const Posterior&, const MatrixView&, const SideData&, int,
                                  const Callbacks&),
               const py::dict& model, const py::object& X, int threads) {
  const auto posterior = from_dict<Posterior>(model);
  const MatrixView view = view_of(X);
  const SideData sides = sides_of(X);
  const Callbacks callbacks = callbacks_of(py::none());
  return without_gil([&] { return function(posterior, view, sides, threads, callbacks); });
}

// Calls function(model, scores, arguments...).
template <class Function, class... Arguments>
auto on_scores(const Function& function, const py::dict& model, const py::dict& scores,
               const Arguments&... arguments) {
  const auto posterior = from_dict<Posterior>(model);
  const auto factor = from_dict<Factor>(scores);
  return without_gil([&] { return function(posterior, factor, arguments...); });
}

using CellFunction = Matrix (*)(const Posterior&, const Factor&, const MatrixView&, const SideData&,
                                int);

auto for_cells(CellFunction function) {
  return
      [function](const py::dict& model, const py::dict& scores, const py::object& X, int threads) {
        return to_array(on_scores(function, model, scores, view_of(X), sides_of(X), threads));
      };
}

template <class Pair>
py::tuple arrays_of(const Pair& pair) {
  const auto& [first, second] = pair;
  return py::make_tuple(to_array(first), to_array(second));
}

void bind_models(py::module_& module) {
  module.def("fit_robust", fit_matrix<RobustOptions>);
  module.def("fit_nmf", fit_matrix<NmfOptions>);
  module.def("fit_counts", fit_matrix<CountOptions>);
  module.def("check_model",
             [](const py::dict& model) { detail::check(from_dict<Posterior>(model)); });
  module.def("transform", [](const py::dict& model, const py::object& X, int threads) {
    const Scores result = on_rows<Scores>(transform, model, X, threads);
    return py::make_tuple(dict_of(result.scores), result.empty_rows);
  });
  py::class_<Transformer>(module, "Transformer", py::module_local())
      .def(py::init([](const py::dict& model) { return Transformer(from_dict<Posterior>(model)); }),
           py::keep_alive<1, 2>())
      .def("__call__", [](const Transformer& self, const py::object& X, int threads) {
        const MatrixView view = view_of(X);
        const SideData sides = sides_of(X);
        const Callbacks callbacks = callbacks_of(py::none());
        const Scores result = without_gil([&] { return self(view, sides, threads, callbacks); });
        return py::make_tuple(dict_of(result.scores), result.empty_rows);
      });
  module.def("row_bound", [](const py::dict& model, const py::object& X, int threads) {
    const RowBound bound = on_rows<RowBound>(row_bound, model, X, threads);
    return py::make_tuple(bound.total, bound.n_observed);
  });
  module.def("predict",
             [](const py::dict& model, const py::dict& scores, bool deviation, int threads) {
               return arrays_of(on_scores(predict, model, scores, deviation, threads));
             });
  module.def("predict_entries", [](const py::dict& model, const py::dict& scores,
                                   const Indices& rows, const Indices& columns) {
    const auto listed = [](const Indices& a) {
      return std::vector<Index>(a.data(), a.data() + a.size());
    };
    return arrays_of(on_scores(predict_entries, model, scores, listed(rows), listed(columns)));
  });
  module.def("predict_interval", [](const py::dict& model, const py::dict& scores,
                                    const py::object& X, double level, int threads) {
    const auto interval = [](const auto&... arguments) { return predict_interval(arguments...); };
    return arrays_of(
        X.is_none() ? on_scores(interval, model, scores, level, threads)
                    : on_scores(interval, model, scores, view_of(X), sides_of(X), level, threads));
  });
  module.def("impute", for_cells(impute));
  module.def("outlier_probability", for_cells(outlier_probability));
  module.def("standardized_residuals", for_cells(standardized_residuals));
  module.def("stored_verdicts",
             [](const py::dict& model, const py::dict& scores, const py::object& X, int threads) {
               return arrays_of(on_scores(detail::stored_verdicts, model, scores, view_of(X),
                                          sides_of(X), threads));
             });
  module.def("score_samples", [](const py::dict& model, const py::object& X, int threads) {
    return to_array(on_rows<Matrix>(score_samples, model, X, threads));
  });
  module.def("sample_diagnostics",
             [](const py::dict& model, const py::dict& scores, const py::object& X, int threads) {
               const SampleDiagnostics found =
                   on_scores(sample_diagnostics, model, scores, view_of(X), sides_of(X), threads);
               return py::make_tuple(to_array(found.score_distance),
                                     to_array(found.residual_distance), to_array(found.n_observed),
                                     to_array(found.n_outliers), to_array(found.p_value));
             });
  module.def("component_deviations", [](const py::dict& model) {
    return to_array(component_deviations(from_dict<Posterior>(model)));
  });
}

void bind_rotations(py::module_& module) {
  module.def("feasible_rotations", [](const py::dict& scores, const py::dict& components,
                                      Index known, Index count, std::uint32_t seed) {
    const auto u = from_dict<detail::SlackFactor>(scores),
               v = from_dict<detail::SlackFactor>(components);
    return to_array(without_gil([&] { return feasible_rotations(u, v, known, count, seed); }));
  });
}

void bind_stream(py::module_& module) {
  py::class_<Stream>(module, "Stream", py::module_local())
      .def(py::init<>())
      .def(py::init([](const py::dict& model, const py::dict& memory) {
        const auto restored =
            std::make_shared<detail::StreamMemory>(from_dict<detail::StreamMemory>(memory));
        detail::check(*restored);
        return Stream{{from_dict<Posterior>(model), restored}};
      }))
      .def("after",
           [](const Stream& stream, const py::object& X, const py::dict& settings) {
             const MatrixView view = view_of(X);
             const auto options = from_dict<detail::StreamSettings>(settings);
             const Callbacks callbacks = callbacks_of(py::none());
             return Stream{without_gil(
                 [&] { return learn_batch(stream.posterior, view, options, callbacks); })};
           })
      .def("model", [](const Stream& stream) { return dict_of<Posterior>(stream.posterior); })
      .def("memory", [](const Stream& stream) {
        return stream.posterior.memory ? dict_of(*stream.posterior.memory) : py::dict();
      });
}

}  // namespace
}  // namespace bayesmf::bindings

PYBIND11_MODULE(_core, module) {
  using namespace bayesmf::bindings;
  module.def("usable_instruction_sets", bayesmf::usable_instruction_sets);
  module.def("instruction_set", bayesmf::instruction_set);
  module.def("vector_bits", bayesmf::vector_bits);
  module.def("default_threads", bayesmf::default_threads);
  module.def("noise_families", [] { return names(bayesmf::NoiseFamily{}); });
  bind_models(module);
  bind_stream(module);
  bind_rotations(module);
  bind_blocks(module);
  bind_imputer(module);
  bind_special(module);
}
