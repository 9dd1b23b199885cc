// The C++ side of compare_with_python.py. FOLDER holds X.txt, and covariates.txt if there are any.
//
//   exchange use FOLDER   answers with model.npz, saves it again in each way, and goes on learning
//   exchange fit FOLDER   saves a fit of each estimator, and its answers
#include <iostream>
#include <map>

#include "../../cpp/example/text_matrix.hpp"
#include "bayesmf/model_file.hpp"

using namespace bayesmf;

namespace {

// Three matrices, one above the other: the fills, and the ends of their intervals.
Matrix answers(const SavedModel& saved, const Matrix& X, const SideData& sides) {
  Matrix filled;
  Interval interval;
  if (const auto* imputer = std::get_if<Imputer>(&saved.model)) {
    filled = impute(*imputer, view(X));
    interval = predict_interval(*imputer, view(X));
  } else {
    const Factor scores = transform(saved.posterior(), view(X), sides).scores;
    filled = impute(saved.posterior(), scores, view(X), sides);
    interval = predict_interval(saved.posterior(), scores, view(X), sides);
  }
  Matrix all(3 * X.rows(), X.columns());
  double* to = all.data();
  for (const Matrix& part : {filled, interval.lower, interval.upper})
    to = std::copy_n(part.data(), part.size(), to);
  return all;
}

StreamPosterior learned(const StreamPosterior& stream, const Matrix& X, const AnyOptions& options) {
  if (const auto* own = std::get_if<StreamOptions>(&options))
    return partial_fit(stream, view(X), *own);
  return robust_partial_fit(stream, view(X), std::get<RobustStreamOptions>(options));
}

void use(const std::string& folder, const Matrix& X, const SideData& sides) {
  SavedModel saved = load(folder + "/model.npz");
  write_matrix(folder + "/answers.txt", answers(saved, X, sides));
  save(folder + "/with-data.npz", saved, {true, true});
  save(folder + "/default.npz", saved);
  save(folder + "/without-scores.npz", saved, {true, false});
  if (auto* stream = std::get_if<StreamPosterior>(&saved.model)) {
    *stream = learned(*stream, X, saved.options);
    save(folder + "/continued.npz", saved, {true, true});
  }
}

// With options of each form that a parameter can have in Python.
void fit_all(const std::string& folder, const Matrix& X, const SideData& sides) {
  const auto put = [&](const std::string& name, const SavedModel& saved, const SideData& own = {}) {
    save(folder + "/" + name + ".npz", saved, {true, true});
    write_matrix(folder + "/" + name + ".txt", answers(saved, X, own));
  };
  RobustOptions robust;
  robust.seed = 7, robust.noise = NoiseFamily::gaussian, robust.screen = Screen::on;
  robust.detection_limits.high = Matrix(1, 1, 100.0);
  for (Index j = 0; j < X.columns(); ++j) robust.views.push_back(j % 2);
  SavedModel named{fit(view(X), sides, robust), robust};
  for (Index j = 0; j < X.columns(); ++j)
    named.feature_names.push_back("\xc2\xb5" + std::to_string(j));
  put("robust", named, sides);

  NmfOptions nmf;
  nmf.n_components = 3, nmf.noise = NoiseFamily::gaussian, nmf.scale = Scale::global;
  nmf.component_prior = {Matrix(X.columns(), 3, 0.5), Matrix(1, 3, 0.01)};
  put("nmf", {fit(view(X), nmf), nmf});

  CountOptions counts;
  counts.dispersion = 0.05, counts.known_components = Matrix(1, X.columns(), 1.0 / X.columns());
  put("counts", {fit(view(X), sides, counts), counts}, sides);

  StreamOptions stream;
  stream.warm_up = 30, stream.forgetting = 0.9;
  put("stream", {learned({}, X, stream), stream});

  RobustStreamOptions video;
  video.warm_up = 30, video.outlier_grid = OutlierGrid{false, 2, X.columns() / 6};
  put("video", {learned({}, X, video), video});

  ImputerOptions imputer;
  imputer.seed = 3;
  put("imputer", {fit(view(X), imputer), imputer});
}

}  // namespace

int main(int, char** argv) try {
  const std::string command = argv[1], folder = argv[2], covariates = folder + "/covariates.txt";
  SideData sides;
  if (std::filesystem::exists(covariates)) sides.covariates = read_matrix(covariates);
  (command == "use" ? use : fit_all)(folder, read_matrix(folder + "/X.txt"), sides);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
