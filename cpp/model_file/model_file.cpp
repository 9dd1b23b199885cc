// The counterpart of python/bayesmf/_storage/model_file.py. docs/model-file.md has the format.
#include "bayesmf/model_file.hpp"

#include <algorithm>
#include <iterator>

#include "archive.hpp"
#include "impute/fields.hpp"
#include "impute/input.hpp"
#include "model/checks.hpp"
#include "parameters.hpp"
#include "private_rows.hpp"
#include "stream/memory.hpp"

namespace bayesmf::detail {
namespace {

constexpr const char* kFormat = "bayesmf model";
constexpr int kVersion = 3;

struct Estimator {
  const char* name;
  SavedModel blank;
};

std::vector<Estimator> estimators() {  // in the order of AnyOptions
  return {{"RobustMF", {RobustPosterior{}, RobustOptions{}}},
          {"BayesianNMF", {NmfPosterior{}, NmfOptions{}}},
          {"CountNMF", {CountPosterior{}, CountOptions{}}},
          {"IncrementalNMF", {StreamPosterior{}, StreamOptions{}}},
          {"IncrementalRobustMF", {StreamPosterior{}, RobustStreamOptions{}}},
          {"BayesianImputer", {Imputer{}, ImputerOptions{}}}};
}

Record record_in(const Archive& archive, const std::string& name) {
  Record record;
  const Json::Value& plain = archive.header[name];
  for (const std::string& key : plain.getMemberNames())
    record[key] = plain[key].isString() ? Value(plain[key].asString()) : plain[key].asDouble();
  for (const auto& [key, array] : archive.arrays) {
    if (key.rfind(name + ".", 0) == 0) record[key.substr(name.size() + 1)] = array.cells;
  }
  return record;
}

void put_record(const Record& record, const std::string& name, Archive& archive) {
  Json::Value& plain = archive.header[name];
  if (plain.isNull()) plain = Json::objectValue;
  for (const auto& [key, value] : record) {
    if (const auto* number = std::get_if<double>(&value)) plain[key] = *number;
    if (const auto* word = std::get_if<std::string>(&value)) plain[key] = *word;
    if (const auto* cells = std::get_if<Matrix>(&value))
      archive.arrays[name + "." + key] = {*cells};
  }
}

Record model_record(const SavedModel& saved) {
  const auto* imputer = std::get_if<Imputer>(&saved.model);
  return imputer ? to_record(*imputer) : to_record(saved.posterior());
}

Index columns_of(const SavedModel& saved) {
  const auto* imputer = std::get_if<Imputer>(&saved.model);
  return imputer ? static_cast<Index>(imputer->n_observed.size())
                 : saved.posterior().components.mean.rows();
}

void check(const SavedModel& saved) {
  const auto* stream = std::get_if<StreamPosterior>(&saved.model);
  require(!stream || stream->memory, "The stream has seen no rows.");
  require(
      saved.model.index() == estimators()[saved.options.index()].blank.model.index() &&
          (!stream || stream->nonnegative == std::holds_alternative<StreamOptions>(saved.options)),
      "The options are those of another kind of model.");
  const auto* imputer = std::get_if<Imputer>(&saved.model);
  imputer ? imputer::check(*imputer) : detail::check(saved.posterior());
  if (stream) detail::check(*stream->memory);
  const auto names = static_cast<Index>(saved.feature_names.size());
  require(names == 0 || names == columns_of(saved), "There are ", names, " feature names for ",
          columns_of(saved), " columns.");
}

// Those of an imputer leave out the columns that pass through, which its model does not have.
std::vector<std::string> feature_names_in(const Json::Value& header) {
  const Json::Value &labels = header["column_labels"]["values"],
                    &schema = header["model"]["schema"];
  const Json::Value passed =
      schema.isString() ? parsed(schema.asString())["passed"] : Json::Value();
  std::vector<std::string> names;
  for (Json::ArrayIndex j = 0; j < labels.size(); ++j) {
    if (!passed.isMember(std::to_string(j)))
      names.push_back(labels[j].isString() ? labels[j].asString() : text_of(labels[j]));
  }
  return names;
}

// Python's parameters may name columns by their labels, so their places are taken from elsewhere.
AnyOptions options_in(const Archive& archive, const AnyModel& model, AnyOptions options) {
  read_parameters(archive, options);
  if (auto* robust = std::get_if<RobustOptions>(&options)) {
    for (const Json::Value& view : archive.header["views"]["of_columns"])
      robust->views.push_back(view.asInt64());
  }
  if (auto* imputer = std::get_if<ImputerOptions>(&options)) {
    for (const auto& category : std::get<Imputer>(model).categories)
      imputer->categorical.push_back(category.column);
  }
  return options;
}

SavedModel model_in(Archive archive) {
  const Json::Value& header = archive.header;
  const std::vector<Estimator> all = estimators();
  const auto found = std::find_if(all.begin(), all.end(), [&](const Estimator& one) {
    return header["estimator"] == one.name;
  });
  require(found != all.end(), "its estimator is unknown");
  SavedModel saved = found->blank;
  const Record record = record_in(archive, "model");
  RecordReader reader(record);
  std::visit([&](auto& model) { fields(reader, model); }, saved.model);
  if (auto* stream = std::get_if<StreamPosterior>(&saved.model))
    stream->memory =
        std::make_shared<StreamMemory>(from_record<StreamMemory>(record_in(archive, "stream")));
  saved.options = options_in(archive, saved.model, saved.options);
  saved.feature_names = feature_names_in(header);
  if (header["parameters"]["unstored"] == "missing") saved.unstored = Unstored::missing;
  check(saved);

  for (const auto& entry : model_record(saved)) archive.header["model"].removeMember(entry.first);
  archive.header.removeMember("stream");
  saved.header = text_of(header);
  return saved;
}

// What Python would have written in the header, of a model that has only numbers for labels.
Json::Value new_header(const SavedModel& saved) {
  Json::Value header = parsed(R"({"dtype": "float64", "row_labels": null, "column_labels": null,
      "known_names": null, "covariates": null, "views": null, "censored": false, "notes": {}})");
  if (const auto* imputer = std::get_if<Imputer>(&saved.model)) {
    const Index most = *std::max_element(imputer->n_observed.begin(), imputer->n_observed.end());
    header["model"]["n_samples"] = static_cast<double>(std::max(most, imputer->n_rows_learned));
    header["model"]["schema"] = "{}";
    return header;
  }
  const Posterior& model = saved.posterior();
  for (Index p = 0; p < model.covariate_effects.rows(); ++p) {
    header["covariates"]["columns"].append(std::to_string(p));
    header["covariates"]["levels"].append(Json::Value());
    header["covariates"]["has_baseline"].append(false);
  }
  if (model.data.n_censored > 0 && model.likelihood) {  // by the caller, if not by these
    const CellLikelihood& cells = *model.likelihood;
    header["censored"] = cells.detection_limits.low.empty() &&
                         cells.detection_limits.high.empty() &&
                         cells.missing_curve.thresholds.empty();
  }
  if (const auto* robust = std::get_if<RobustOptions>(&saved.options);
      robust && !robust->views.empty()) {
    Json::Value& views = header["views"];
    for (const Index view : robust->views) views["of_columns"].append(Json::Int64{view});
    for (Index view = 0; view <= *std::max_element(robust->views.begin(), robust->views.end());
         ++view)
      views["names"].append(Json::Int64{view});
    views["n_samples"] = Json::Value();
  }
  return header;
}

void put_feature_names(const std::vector<std::string>& names, Json::Value& header) {
  if (names == feature_names_in(header)) return;
  const Json::Value& old = header;
  require(feature_names_in(header).size() == old["column_labels"]["values"].size(),
          "The feature names cannot be changed, since some columns pass through the imputer.");
  Json::Value labels = parsed(R"({"values": [], "names": [null], "dtype": null})");
  for (const std::string& name : names) labels["values"].append(name);
  header["column_labels"] = names.empty() ? Json::Value() : labels;
}

Archive archive_of(SavedModel saved, Keep keep) {
  check(saved);
  const Estimator estimator = estimators()[saved.options.index()];
  Archive archive{saved.header.empty() ? new_header(saved) : parsed(saved.header), {}};
  Json::Value& header = archive.header;
  require(saved.header.empty() || header["estimator"] == estimator.name,
          "The header is that of another kind of model. Clear it.");
  if (!keep.data || !keep.scores) drop_data(saved.model, header);
  if (!keep.scores) drop_scores(saved, header);

  write_parameters(saved.options, options_in(archive, saved.model, estimator.blank.options),
                   archive);
  Json::Value& parameters = header["parameters"];
  if (!std::holds_alternative<Imputer>(saved.model))
    parameters["unstored"] = names(saved.unstored)[static_cast<std::size_t>(saved.unstored)];
  // Python wants to be told that an image has three planes.
  if (const Json::Value grid = parameters.get("outlier_grid", {});
      grid.size() == 2 && 3 * grid[0].asInt64() * grid[1].asInt64() == columns_of(saved)) {
    parameters["outlier_grid"].insert(0, 3);
  }
  put_feature_names(saved.feature_names, header);
  header["format"] = kFormat;
  header["version"] = kVersion;
  header["written_by"] = BAYESMF_VERSION;
  header["estimator"] = estimator.name;
  header["seed"] = std::visit([](const auto& options) { return options.seed; }, saved.options);
  const auto* stream = std::get_if<StreamPosterior>(&saved.model);
  put_record(model_record(saved), "model", archive);
  put_record(stream ? to_record(*stream->memory) : Record{}, "stream", archive);
  return archive;
}

// Whatever `step` finds amiss is put down to the file.
template <class Step>
auto reading(const std::filesystem::path& path, const Step& step) try {
  return step();
} catch (const std::bad_alloc&) {
  throw;
} catch (const std::exception& error) {
  throw std::invalid_argument(name_of(path) + " is cut off, damaged or not a " + kFormat + " (" +
                              error.what() + "). Copy or save it again.");
}

}  // namespace
}  // namespace bayesmf::detail

namespace bayesmf {

const Posterior& SavedModel::posterior() const {
  return std::visit(
      [](const auto& own) -> const Posterior& {
        if constexpr (std::is_same_v<decltype(own), const Imputer&>) {
          throw std::invalid_argument(
              "The model is an imputer. Use std::get<Imputer>(saved.model).");
        } else {
          return own;
        }
      },
      model);
}

void save(const std::filesystem::path& path, const SavedModel& saved, Keep keep) {
  detail::write_archive(path, detail::archive_of(saved, keep));
}

SavedModel load(const std::filesystem::path& path) {
  using namespace detail;
  std::error_code unreadable;
  require(std::filesystem::is_regular_file(path, unreadable), "There is no file ", name_of(path),
          ".");
  Archive archive;
  const int version = reading(path, [&] {
    archive = read_archive(path);
    require(archive.header["format"] == kFormat, "its format is ",
            text_of(archive.header["format"]));
    return archive.header["version"].asInt();
  });
  require(version == kVersion, name_of(path), " has format version ", version,
          ", and this library reads ", kVersion,
          version > kVersion
              ? ". Upgrade bayesmf to open it."
              : ". Convert it in Python, with bayesmf.load(old).save(new, keep_data=True).");
  return reading(path, [&] { return model_in(archive); });
}

}  // namespace bayesmf
