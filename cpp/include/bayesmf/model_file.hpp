// The model files of Python's `save` and `load`. Link the target bayesmf::model_file for these.
#pragma once

#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "bayesmf/bayesmf.hpp"

namespace bayesmf {

using AnyModel =
    std::variant<RobustPosterior, NmfPosterior, CountPosterior, StreamPosterior, Imputer>;
using AnyOptions = std::variant<RobustOptions, NmfOptions, CountOptions, StreamOptions,
                                RobustStreamOptions, ImputerOptions>;

struct SavedModel {
  AnyModel model;
  AnyOptions options;  // those of its fit, with which a stream goes on
  // The columns, in the order in which the model takes them. Empty if they had no labels.
  std::vector<std::string> feature_names = {};
  Unstored unstored = Unstored::zero;  // what Python takes the unstored cells of a sparse X for
  // The rest of the file's header, as JSON: notes, the rows' labels, the levels of covariates, an
  // imputer's schema. `save` writes it back, so clear it if the model is replaced by a new fit.
  std::string header = {};

  // Any model but an imputer, as the functions of fit.hpp take it.
  const Posterior& posterior() const;
};

// What a file holds of single training rows: keep_data and keep_scores in docs/model-file.md.
struct Keep {
  bool data = false;
  bool scores = true;
};

// Writes the file whole, or leaves whatever was there and throws std::runtime_error.
void save(const std::filesystem::path& path, const SavedModel& saved, Keep keep = {});

// Throws std::invalid_argument for a file that is absent, damaged, or of another format version.
SavedModel load(const std::filesystem::path& path);

}  // namespace bayesmf
