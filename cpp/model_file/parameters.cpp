// Both directions walk the options' records, so a plain option needs no line here. Only those whose
// name or form differs in Python are named.
#include "parameters.hpp"

#include "impute/fields.hpp"
#include "methods/gamma/problem.hpp"
#include "support/linalg.hpp"

namespace bayesmf {
BAYESMF_DERIVED_RECORD(RobustStreamOptions, CommonOptions, s.noise, s.scale, s.outlier_grid,
                       s.forgetting, s.warm_up)
}

namespace bayesmf::detail {
namespace {

const std::string kPrefix = "parameters.";

std::string key_of(const std::string& name) {
  if (name == "seed") return "random_state";
  if (name == "periods") return "period";
  return name == "component_prior" ? "prior" : name;
}

template <class Visitor>
void visit_options(Visitor& visitor, AnyOptions& options) {
  std::visit([&](auto& own) { fields(visitor, own); }, options);
  if (auto* stream = std::get_if<StreamOptions>(&options)) {
    visitor("noise", stream->noise);
    visitor("scale", stream->scale);
  }
}

class Writer {
 public:
  Json::Value plain;
  std::map<std::string, Array> arrays;

  template <class T>
  void operator()(const std::string& name, const T& value) {
    if (name != "threads") plain[key_of(name)] = json_of(value);
  }

  template <class T>
  void operator()(const std::string& name, const std::optional<T>& value) {
    if (value) return (*this)(name, *value);
    const bool is_learned =
        name != "max_components" && (std::is_arithmetic_v<T> || name == "periods");
    plain[key_of(name)] = is_learned ? "auto" : Json::Value();
  }

  void operator()(const std::string& name, const Matrix& value) {
    if (value.empty()) {
      plain[name] = Json::Value();
    } else {
      arrays[name] = {value};
    }
  }

  void operator()(const std::string& name, const TruncatedPrior& prior) {
    const auto put = [&](const std::string& key, const Matrix& part, const Json::Value& unset) {
      if (part.size() <= 1) {
        plain[key] = part.empty() ? unset : part[0];
      } else {
        const bool is_list = part.rows() == 1;
        arrays[key] = {is_list || name == "score_prior" ? part : transposed(part), is_list};
      }
    };
    put(key_of(name) + "_mean", prior.mean, 0.0);
    put(key_of(name) + "_precision", prior.precision, "auto");
  }

 private:
  template <class T>
  static Json::Value json_of(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      const std::string word = names(value)[static_cast<std::size_t>(value)];
      if (word == "on" || word == "off") return word == "on";
      return word == "none" ? Json::Value() : word;
    } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return static_cast<Json::Int64>(value);
    } else {
      return value;
    }
  }

  static Json::Value json_of(const std::vector<Index>& values) {
    Json::Value list;
    for (const Index value : values) list.append(json_of(value));
    return list;
  }

  static Json::Value json_of(const OutlierGrid& grid) {
    return grid.whole_matrix ? "matrix" : json_of(std::vector<Index>{grid.height, grid.width});
  }

  static Json::Value json_of(const DetectionLimits& limits) {
    Json::Value pair;
    for (const Matrix& limit : {limits.low, limits.high}) {
      Json::Value list;
      for (Index j = 0; j < limit.size(); ++j) list.append(limit[j]);
      pair.append(limit.size() == 1 ? limit[0] : list);
    }
    return limits.low.empty() && limits.high.empty() ? Json::Value() : pair;
  }
};

class Reader {
 public:
  explicit Reader(const Archive& archive) : archive_(archive) {}

  template <class T>
  void operator()(const std::string& name, T& value) const {
    const Json::Value& given = name == "seed" ? archive_.header[name] : plain(key_of(name));
    if (!given.isNull()) read(given, value);
  }

  template <class T>
  void operator()(const std::string& name, std::optional<T>& value) const {
    const Json::Value& given = plain(key_of(name));
    const bool is_unset =
        name == "periods" ? !archive_.header["parameters"].isMember("period") : given.isNull();
    if (!is_unset && (std::is_enum_v<T> || given != "auto")) read(given, value.emplace());
  }

  void operator()(const std::string&, std::vector<Index>&) const {}

  void operator()(const std::string& name, Matrix& value) const { value = matrix(name, false); }

  void operator()(const std::string& name, TruncatedPrior& prior) const {
    prior.mean = matrix(key_of(name) + "_mean", name != "score_prior");
    prior.precision = matrix(key_of(name) + "_precision", name != "score_prior");
  }

 private:
  const Json::Value& plain(const std::string& key) const {
    return archive_.header["parameters"][key];
  }

  Matrix matrix(const std::string& key, bool turned) const {
    const auto found = archive_.arrays.find(kPrefix + key);
    if (found == archive_.arrays.end()) return row_of(plain(key));
    const Array& array = found->second;
    return turned && !array.is_list ? transposed(array.cells) : array.cells;
  }

  static Matrix row_of(const Json::Value& given) {
    if (given.isNumeric()) return {1, 1, given.asDouble()};
    Matrix row(given.isArray(), given.size());
    for (Json::ArrayIndex j = 0; j < row.size(); ++j) row[j] = given[j].asDouble();
    return row;
  }

  template <class T>
  static void read(const Json::Value& given, T& value) {
    if constexpr (std::is_enum_v<T>) {
      const Record record{{"option", !given.isBool()  ? given.asString()
                                     : given.asBool() ? "on"
                                                      : "off"}};
      RecordReader{record}("option", value);
    } else {
      const Record record{{"option", given.asDouble()}};
      RecordReader{record}("option", value);
    }
  }

  static void read(const Json::Value& given, std::vector<Index>& values) {
    if (given.isNumeric()) values.push_back(given.asInt64());
    for (const Json::Value& value : given) values.push_back(value.asInt64());
  }

  static void read(const Json::Value& given, OutlierGrid& grid) {
    const Json::ArrayIndex n = given.size();
    grid = n < 2 ? OutlierGrid{true}
                 : OutlierGrid{false, given[n - 2].asInt64(), given[n - 1].asInt64()};
  }

  static void read(const Json::Value& given, DetectionLimits& limits) {
    limits = {row_of(given[0]), row_of(given[1])};
  }

  const Archive& archive_;
};

}  // namespace

void read_parameters(const Archive& archive, AnyOptions& options) {
  Reader reader(archive);
  visit_options(reader, options);
  auto* nmf = std::get_if<NmfOptions>(&options);
  if (nmf &&
      (nmf->inference == Inference::map || (nmf->fractions && nmf->known_components.empty()))) {
    // Python's None then stands for these.
    const Json::Value& given = archive.header["parameters"];
    if (given["noise"].isNull() && nmf->inference != Inference::map &&
        nmf->screen == Screen::automatic)
      nmf->screen = Screen::on;
    if (given["noise"].isNull()) nmf->noise = NoiseFamily::gaussian;
    if (given["scale"].isNull()) nmf->scale = Scale::global;
  }
}

void write_parameters(AnyOptions options, const AnyOptions& unchanged, Archive& archive) {
  Writer now, before;
  AnyOptions earlier = unchanged;
  visit_options(now, options);
  visit_options(before, earlier);
  if (std::holds_alternative<CountOptions>(options)) {
    for (const char* unused : {"a0", "b0", "a1", "b1"}) now.plain.removeMember(unused);
  }
  Json::Value& parameters = archive.header["parameters"];
  for (const std::string& key : now.plain.getMemberNames()) {
    if (!parameters.isMember(key) || now.plain[key] != before.plain[key])
      parameters[key] = now.plain[key];
  }
  for (const auto& [key, array] : now.arrays) {
    parameters.removeMember(key);
    archive.arrays[kPrefix + key] = array;
  }
}

}  // namespace bayesmf::detail
