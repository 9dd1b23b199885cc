// Usage: factorize MATRIX FOLDER [SEED]
//
// Fits the three models to a matrix, and writes each one's low-rank part into an existing folder.
#include <algorithm>
#include <bayesmf/bayesmf.hpp>
#include <iostream>

#include "text_matrix.hpp"

namespace {

using bayesmf::Index;

void report(const std::string& path, const bayesmf::Posterior& model,
            const bayesmf::Factor& scores) {
  write_matrix(path, bayesmf::predict(model, scores).mean);
  std::cout << path << ": rank " << model.n_components << '\n';
}

void factorize(const bayesmf::Matrix& X, const std::string& folder, std::uint32_t seed) {
  // Real-valued factors, with the rank and the noise learned.
  bayesmf::RobustOptions robust_options;
  robust_options.seed = seed;
  const bayesmf::RobustPosterior robust = bayesmf::fit(view(X), robust_options);
  report(folder + "/robust.txt", robust, robust.scores);

  // Non-negative factors, under noise that allows outliers.
  bayesmf::NmfOptions nmf_options;
  nmf_options.seed = seed;
  nmf_options.noise = bayesmf::NoiseFamily::gaussian_mixture;
  const bayesmf::NmfPosterior nmf = bayesmf::fit(view(X), nmf_options);
  report(folder + "/nmf.txt", nmf, nmf.scores);

  // Non-negative factors from 100 rows at a time. A stream keeps no scores, so ask for them.
  bayesmf::StreamOptions stream_options;
  stream_options.seed = seed;
  bayesmf::StreamPosterior stream;
  for (Index first = 0; first < X.rows(); first += 100) {
    const bayesmf::Matrix batch = X.slice(first, std::min(first + 100, X.rows()));
    stream = bayesmf::partial_fit(stream, view(batch), stream_options);
  }
  report(folder + "/stream.txt", stream, bayesmf::transform(stream, view(X)).scores);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3 && argc != 4)
      throw std::invalid_argument("Usage: factorize MATRIX FOLDER [SEED]");
    factorize(read_matrix(argv[1]), argv[2], argc == 4 ? std::stoul(argv[3]) : 0);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
