// Usage: factorize MATRIX FOLDER [SEED]
//
// Fits the three models to a matrix, and writes each one's low-rank part into an existing folder.
// Matrices are text, as numpy.savetxt writes it: a line for each row, and "nan" for a missing cell.
#include <algorithm>
#include <bayesmf/bayesmf.hpp>
#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using bayesmf::Index;

bayesmf::Matrix read_matrix(const std::string& path) {
  std::ifstream file(path);
  std::vector<double> cells;
  std::size_t rows = 0, columns = 0;
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    for (std::string word; words >> word;) cells.push_back(std::stod(word));
    if (++rows == 1) columns = cells.size();
    if (cells.size() != rows * columns) throw std::runtime_error(path + " has unequal rows.");
  }
  if (cells.empty()) throw std::runtime_error("No numbers could be read from " + path + ".");
  bayesmf::Matrix X(rows, columns);
  std::copy(cells.begin(), cells.end(), X.data());
  return X;
}

bayesmf::DenseView<double> view(const bayesmf::Matrix& X) {
  return {X.data(), X.rows(), X.columns()};
}

void report(const std::string& path, const bayesmf::Posterior& model,
            const bayesmf::Factor& scores) {
  const bayesmf::Matrix low_rank = bayesmf::predict(model, scores).mean;
  std::ofstream file(path);
  file.precision(17);
  for (Index i = 0; i < low_rank.rows(); ++i) {
    for (Index j = 0; j < low_rank.columns(); ++j) file << low_rank(i, j) << ' ';
    file << '\n';
  }
  if (!file.flush()) throw std::runtime_error("Cannot write " + path + ".");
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
