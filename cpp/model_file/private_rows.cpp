#include "private_rows.hpp"

#include <algorithm>

#include "stream/memory.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// Text that only one row has is that row's cell, and may be a name. So it is given a number
// instead.
std::string without_unique_text(const std::string& text) {
  Json::Value schema = parsed(text);
  const Json::Value unique = schema["unique"];
  for (const std::string& place : unique.getMemberNames()) {
    for (Json::ArrayIndex n = 0; n < unique[place].size(); ++n) {
      for (Json::Value& level : schema["levels"][place]) {
        if (level == unique[place][n]) level = "(rare level " + std::to_string(n + 1) + ")";
      }
    }
  }
  schema["unique"] = Json::objectValue;
  return text_of(schema);
}

// Null for an imputer.
Posterior* posterior_in(AnyModel& model) {
  return std::visit(
      [](auto& own) -> Posterior* {
        if constexpr (std::is_same_v<decltype(own), Imputer&>) {
          return nullptr;
        } else {
          return &own;
        }
      },
      model);
}

}  // namespace

void drop_data(AnyModel& model, Json::Value& header) {
  if (auto* imputer = std::get_if<Imputer>(&model)) {
    *imputer = without_data(*imputer);
    header["model"]["schema"] = without_unique_text(header["model"]["schema"].asString());
    return;
  }
  Posterior& posterior = *posterior_in(model);
  if (posterior.counts) posterior.counts->largest_count = 0.0;
  if (const Index covariates = posterior.covariate_effects.rows(); covariates > 0) {
    Matrix& scores = posterior.scores.mean = posterior.scores.mean.clone();
    for (Index i = 0; i < scores.rows(); ++i)
      std::fill_n(scores.row(i + 1) - covariates, covariates, kNaN);
  }
  if (auto* stream = std::get_if<StreamPosterior>(&model)) {
    const auto memory = std::make_shared<StreamMemory>(*stream->memory);
    memory->held = {};
    memory->frames = {};
    memory->of_held.reset();                  // it may be a sum over a single row
    constexpr double kFewestRowsInSums = 20;  // as in the shortest warm-up
    if (memory->of_latest && memory->of_latest->rows < kFewestRowsInSums) memory->of_latest.reset();
    stream->memory = memory;
  }
}

void drop_scores(SavedModel& saved, Json::Value& header) {
  header["row_labels"] = Json::Value();
  Posterior* posterior = posterior_in(saved.model);
  if (!posterior) return;
  Factor& scores = posterior->scores;
  for (Matrix* part : {&scores.mean, &scores.covariance, &scores.noise_scales, &scores.groups})
    *part = Matrix(0, part->columns());
  posterior->noise.sample_scales = Matrix(1, 0);
  if (auto* options = std::get_if<NmfOptions>(&saved.options)) {
    for (Matrix* part : {&options->score_prior.mean, &options->score_prior.precision}) {
      if (part->rows() > 1) *part = product(Matrix(1, part->rows(), 1.0 / part->rows()), *part);
    }
  }
}

}  // namespace bayesmf::detail
