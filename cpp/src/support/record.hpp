// Structs as flat maps of numbers, words and arrays: the form in which they cross to Python, travel
// between workers and are saved. A struct takes part through
//   BAYESMF_RECORD(Struct, s.first_member, s.second_member)
// in its own namespace, and an enum through a function `names(Enum)`. Of a variant, the record has
// the alternative's place as `kind`, beside that alternative's members.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "bayesmf/matrix.hpp"
#include "support/require.hpp"

// The body of a `fields` function, for a struct that is a template and so needs its own.
#define BAYESMF_FIELDS(...) ::bayesmf::detail::visit_members(visitor, #__VA_ARGS__, __VA_ARGS__)

#define BAYESMF_RECORD(Struct, ...)          \
  template <class Visitor>                   \
  void fields(Visitor& visitor, Struct& s) { \
    BAYESMF_FIELDS(__VA_ARGS__);             \
  }

#define BAYESMF_DERIVED_RECORD(Struct, Base, ...) \
  template <class Visitor>                        \
  void fields(Visitor& visitor, Struct& s) {      \
    fields(visitor, static_cast<Base&>(s));       \
    BAYESMF_FIELDS(__VA_ARGS__);                  \
  }

namespace bayesmf::detail {

// `list` is the members' source text: "s.first_member, s.second_member".
template <class Visitor, class... Members>
void visit_members(Visitor& visitor, std::string_view list, Members&... members) {
  const auto next_name = [&list] {
    list.remove_prefix(list.find('.') + 1);
    return std::string(list.substr(0, list.find(',')));
  };
  (visitor(next_name(), members), ...);
}

// Something that is kept elsewhere, such as row posteriors on a cluster's workers.
struct Held {
  virtual ~Held() = default;
};
using Handle = std::shared_ptr<const Held>;

using Value = std::variant<double, std::string, Matrix, Handle>;
using Record = std::map<std::string, Value>;

class RecordWriter {
 public:
  explicit RecordWriter(Record& record, std::string prefix = "")
      : record_(record), prefix_(std::move(prefix)) {}

  template <class T>
  void operator()(const std::string& name, T& value) {
    if constexpr (std::is_enum_v<T>) {
      record_[prefix_ + name] = std::string(names(value)[static_cast<std::size_t>(value)]);
    } else if constexpr (std::is_arithmetic_v<T>) {
      record_[prefix_ + name] = static_cast<double>(value);
    } else if constexpr (std::is_same_v<T, Matrix>) {
      record_[prefix_ + name] = value;
    } else if constexpr (std::is_same_v<T, Handle>) {
      if (value) record_[prefix_ + name] = value;
    } else {
      RecordWriter inner(record_, prefix_ + name + ".");
      fields(inner, value);
    }
  }

  template <class T>
  void operator()(const std::string& name, std::optional<T>& value) {
    if (value) (*this)(name, *value);
  }

  template <class T>
  void operator()(const std::string& name, std::vector<T>& values) {
    if constexpr (std::is_arithmetic_v<T>) {
      Matrix array(1, static_cast<Index>(values.size()));
      std::copy(values.begin(), values.end(), array.data());
      record_[prefix_ + name] = array;
    } else {
      for (std::size_t i = 0; i < values.size(); ++i) {
        (*this)(name + "." + std::to_string(i), values[i]);
      }
    }
  }

 private:
  Record& record_;
  std::string prefix_;
};

// Throws std::invalid_argument, naming the field, for one that is absent or of the wrong kind.
class RecordReader {
 public:
  explicit RecordReader(const Record& record, std::string prefix = "")
      : record_(record), prefix_(std::move(prefix)) {}

  template <class T>
  void operator()(const std::string& name, T& value) {
    if constexpr (std::is_enum_v<T>) {
      const auto words = names(value);
      const auto& word = get<std::string>(name);
      const auto found = std::find(words.begin(), words.end(), word);
      require(found != words.end(), prefix_, name, " cannot be '", word, "'.");
      value = static_cast<T>(found - words.begin());
    } else if constexpr (std::is_arithmetic_v<T>) {
      value = narrowed<T>(get<double>(name), name);
    } else if constexpr (std::is_same_v<T, Matrix>) {
      value = get<Matrix>(name);
    } else if constexpr (std::is_same_v<T, Handle>) {
      value = has(name) ? get<Handle>(name) : nullptr;
    } else {
      RecordReader inner(record_, prefix_ + name + ".");
      fields(inner, value);
    }
  }

  template <class T>
  void operator()(const std::string& name, std::optional<T>& value) {
    if (has(name)) (*this)(name, value.emplace());
  }

  template <class T>
  void operator()(const std::string& name, std::vector<T>& values) {
    if constexpr (std::is_arithmetic_v<T>) {
      const Matrix& array = get<Matrix>(name);
      values.clear();
      for (Index i = 0; i < array.size(); ++i) values.push_back(narrowed<T>(array[i], name));
    } else {
      for (int i = 0; has(name + "." + std::to_string(i)); ++i) {
        (*this)(name + "." + std::to_string(i), values.emplace_back());
      }
    }
  }

 private:
  bool has(const std::string& name) const {
    const std::string inner = prefix_ + name + ".";
    const auto next = record_.lower_bound(inner);
    return record_.count(prefix_ + name) > 0 ||
           (next != record_.end() && next->first.compare(0, inner.size(), inner) == 0);
  }

  template <class T>
  const T& get(const std::string& name) const {
    const auto found = record_.find(prefix_ + name);
    require(found != record_.end() && std::holds_alternative<T>(found->second), prefix_, name,
            " is absent or of the wrong kind.");
    return std::get<T>(found->second);
  }

  template <class T>
  T narrowed(double number, const std::string& name) const {
    if constexpr (std::is_integral_v<T>) {
      require(number >= std::numeric_limits<T>::min() && number <= std::numeric_limits<T>::max() &&
                  std::abs(number) <= 0x1p53,
              prefix_, name, " is out of range: ", number, ".");
    }
    return static_cast<T>(number);
  }

  const Record& record_;
  std::string prefix_;
};

template <class... Kinds>
void fields(RecordWriter& writer, std::variant<Kinds...>& value) {
  std::size_t kind = value.index();
  writer("kind", kind);
  std::visit([&](auto& held) { fields(writer, held); }, value);
}

template <class... Kinds>
void fields(RecordReader& reader, std::variant<Kinds...>& value) {
  std::size_t kind = 0, place = 0;
  reader("kind", kind);
  ((place++ == kind ? fields(reader, value.template emplace<Kinds>()) : void()), ...);
}

// A struct without members needs no list of them.
template <class Visitor, class T>
std::enable_if_t<std::is_empty_v<T>> fields(Visitor&, T&) {}

template <class T>
Record to_record(T value) {
  Record record;
  RecordWriter writer(record);
  fields(writer, value);
  return record;
}

template <class T>
T from_record(const Record& record) {
  T value;
  RecordReader reader(record);
  fields(reader, value);
  return value;
}

}  // namespace bayesmf::detail
