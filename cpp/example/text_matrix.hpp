// Matrices as text, as numpy.savetxt writes it: a line for each row, and "nan" for a missing cell.
#pragma once

#include <algorithm>
#include <bayesmf/matrix.hpp>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

inline bayesmf::Matrix read_matrix(const std::string& path) {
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

inline bayesmf::DenseView<double> view(const bayesmf::Matrix& X) {
  return {X.data(), X.rows(), X.columns()};
}

inline void write_matrix(const std::string& path, const bayesmf::Matrix& X) {
  std::ofstream file(path);
  file.precision(17);
  for (bayesmf::Index i = 0; i < X.rows(); ++i) {
    for (bayesmf::Index j = 0; j < X.columns(); ++j) file << X(i, j) << ' ';
    file << '\n';
  }
  if (!file.flush()) throw std::runtime_error("Cannot write " + path + ".");
}
