#include "convert.hpp"

#include <chrono>

namespace bayesmf::bindings {
namespace {

template <class T>
using Array = py::array_t<T, py::array::c_style>;

struct HeldObject : detail::Held {
  explicit HeldObject(py::object held) : object(std::move(held)) {}
  ~HeldObject() override {
    const WithGil gil;
    surviving_exit([this] { object.release().dec_ref(); });  // which may run a finalizer
  }
  py::object object;
};

Matrix to_matrix(const py::handle& object) {
  const auto array =
      py::cast<py::array_t<double, py::array::c_style | py::array::forcecast>>(object);
  if (array.ndim() != 2) throw std::invalid_argument("Expected an array of two dimensions.");
  const auto* cells = array.data();
  const Matrix borrowed(array.shape(0), array.shape(1),
                        {handle_of(array), const_cast<double*>(cells)});
  return borrowed;
}

template <class T>
MatrixView sparse_view(const py::tuple& parts) {
  if (!py::isinstance<Array<std::int32_t>>(parts[1]) || !py::isinstance<Array<Index>>(parts[2])) {
    throw py::type_error("A sparse matrix needs int32 indices and int64 offsets.");
  }
  const auto values = parts[0].cast<Array<T>>();
  const auto indices = parts[1].cast<Array<std::int32_t>>();
  const auto offsets = parts[2].cast<Array<Index>>();
  const Index rows = offsets.size() - 1;
  if (rows < 0 || offsets.data()[rows] > std::min(values.size(), indices.size())) {
    throw std::invalid_argument("The sparse X has fewer entries than its row offsets claim.");
  }
  return SparseView<T>{
      values.data(),          indices.data(),
      offsets.data(),         rows,
      parts[3].cast<Index>(), parts[4].cast<bool>() ? Unstored::missing : Unstored::zero};
}

template <class T>
MatrixView dense_view(const py::object& X) {
  const auto array = X.cast<Array<T>>();
  if (array.ndim() != 2) throw py::type_error("X must have two dimensions.");
  return DenseView<T>{array.data(), array.shape(0), array.shape(1)};
}

}  // namespace

py::array to_array(const Matrix& matrix) {
  if (matrix.empty()) return Array<double>({matrix.rows(), matrix.columns()});
  const py::capsule owner(new Matrix(matrix),
                          [](void* held) { delete static_cast<Matrix*>(held); });
  return Array<double>({matrix.rows(), matrix.columns()}, matrix.data(), owner);
}

py::dict to_dict(const detail::Record& record) {
  py::dict dict;
  for (const auto& [name, value] : record) {
    auto entry = dict[py::str(name)];
    if (const auto* number = std::get_if<double>(&value)) std::move(entry) = *number;
    if (const auto* word = std::get_if<std::string>(&value)) std::move(entry) = *word;
    if (const auto* matrix = std::get_if<Matrix>(&value)) std::move(entry) = to_array(*matrix);
    if (const auto* handle = std::get_if<detail::Handle>(&value))
      std::move(entry) = object_of(*handle);
  }
  return dict;
}

detail::Record to_record(const py::dict& dict) {
  detail::Record record;
  for (const auto& [key, value] : dict) {
    const auto name = key.cast<std::string>();
    if (value.is_none()) continue;
    if (py::isinstance<py::float_>(value) || py::isinstance<py::int_>(value)) {
      record[name] = value.cast<double>();
    } else if (py::isinstance<py::str>(value)) {
      record[name] = value.cast<std::string>();
    } else if (py::isinstance<py::array>(value)) {
      record[name] = to_matrix(value);
    } else {
      record[name] = handle_of(py::reinterpret_borrow<py::object>(value));
    }
  }
  return record;
}

detail::Handle handle_of(const py::object& object) {
  return object.is_none() ? nullptr : std::make_shared<HeldObject>(object);
}

py::object object_of(const detail::Handle& handle) {
  return handle ? static_cast<const HeldObject&>(*handle).object : py::none();
}

MatrixView view_of(const py::object& X) {
  if (py::isinstance<py::dict>(X)) return view_of(X["values"]);
  const bool sparse = py::isinstance<py::tuple>(X);
  const py::object values = sparse ? py::object(X.cast<py::tuple>()[0]) : X;
  if (py::isinstance<Array<double>>(values))
    return sparse ? sparse_view<double>(X) : dense_view<double>(X);
  if (py::isinstance<Array<float>>(values))
    return sparse ? sparse_view<float>(X) : dense_view<float>(X);
  throw py::type_error("X must be contiguous, and of float32 or float64.");
}

SideData sides_of(const py::object& X) {
  SideData sides;
  if (!py::isinstance<py::dict>(X)) return sides;
  if (!X["std"].is_none()) sides.deviations = view_of(X["std"]);
  if (!X["censored"].is_none()) sides.censored = view_of(X["censored"]);
  if (!X["covariates"].is_none()) sides.covariates = to_matrix(X["covariates"]);
  return sides;
}

Callbacks callbacks_of(const py::object& progress) {
  using Clock = std::chrono::steady_clock;
  Callbacks callbacks;
  // Taking the GIL can mean a wait behind other Python threads, so do it sparingly.
  callbacks.poll = [last = std::make_shared<Clock::time_point>(Clock::now())] {
    if (Clock::now() - *last < std::chrono::milliseconds(50)) return;
    const WithGil gil;
    *last = Clock::now();
    int failed = 0;
    surviving_exit([&] { failed = PyErr_CheckSignals(); });
    if (failed != 0) throw py::error_already_set();
  };
  if (progress.is_none()) return callbacks;
  callbacks.progress = [function = py::handle(progress)](const Progress& p) {
    const WithGil gil;
    return py::bool_(call(function, p.stage, p.iteration, p.n_components, p.lower_bound))
        .cast<bool>();
  };
  return callbacks;
}

}  // namespace bayesmf::bindings
