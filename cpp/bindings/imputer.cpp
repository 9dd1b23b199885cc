// The imputer. Its model crosses as a dict, like any other.
#include "convert.hpp"
#include "impute/fields.hpp"
#include "impute/input.hpp"

namespace bayesmf::bindings {
namespace {

// Calls function(model, X, sides, callbacks).
template <class Function>
auto on_table(const py::dict& model, const py::object& X, const Function& function) {
  const auto imputer = from_dict<Imputer>(model);
  const MatrixView view = view_of(X);
  const SideData sides = sides_of(X);
  const Callbacks callbacks = callbacks_of(py::none());
  return without_gil([&] { return function(imputer, view, sides, callbacks); });
}

}  // namespace

void bind_imputer(py::module_& module) {
  module.def("fit_imputer", [](const py::object& X, const py::dict& settings) {
    const MatrixView view = view_of(X);
    const SideData sides = sides_of(X);
    const auto options = from_dict<ImputerOptions>(settings);
    const Callbacks callbacks = callbacks_of(py::none());
    return dict_of(without_gil([&] { return fit(view, sides, options, callbacks); }));
  });
  module.def("check_imputer",
             [](const py::dict& model) { detail::imputer::check(from_dict<Imputer>(model)); });
  module.def("imputer_without_data", [](const py::dict& model) {
    return dict_of(without_data(from_dict<Imputer>(model)));
  });
  module.def("impute_levels",
             [](const py::dict& model, const py::object& X, Index column, int threads) {
               return to_array(
                   on_table(model, X, [&](auto& imputer, auto& view, auto& sides, auto& callbacks) {
                     return level_probabilities(imputer, view, column, sides, threads, callbacks);
                   }));
             });
  module.def("impute_fills", [](const py::dict& model, const py::object& X, int threads) {
    return to_array(
        on_table(model, X, [&](auto& imputer, auto& view, auto& sides, auto& callbacks) {
          return impute(imputer, view, sides, threads, callbacks);
        }));
  });
  module.def("impute_interval",
             [](const py::dict& model, const py::object& X, double level, int threads) {
               const Interval interval =
                   on_table(model, X, [&](auto& imputer, auto& view, auto& sides, auto& callbacks) {
                     return predict_interval(imputer, view, level, sides, threads, callbacks);
                   });
               return py::make_tuple(to_array(interval.lower), to_array(interval.upper));
             });
  module.def("impute_draws", [](const py::dict& model, const py::object& X, Index n_draws,
                                std::uint32_t seed, int threads) {
    return to_array(
        on_table(model, X, [&](auto& imputer, auto& view, auto& sides, auto& callbacks) {
          return sample(imputer, view, n_draws, seed, sides, threads, callbacks);
        }));
  });
}

}  // namespace bayesmf::bindings
