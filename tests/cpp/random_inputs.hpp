// Random matrices and options for the fuzz.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <random>

#include "bayesmf/bayesmf.hpp"

namespace bayesmf::fuzz {

// The standard library's distributions differ between platforms, so these are our own.
class Dice {
 public:
  explicit Dice(std::uint32_t seed) : engine_(seed) {}

  double uniform() { return (engine_() + 0.5) / 4294967296.0; }
  bool chance(double probability) { return uniform() < probability; }
  Index between(Index low, Index high) { return low + Index(uniform() * (high - low + 1)); }
  double power_of_ten(double low, double high) {
    return std::pow(10.0, low + (high - low) * uniform());
  }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(6.283185307179586 * uniform());
  }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, Index(choices.size()) - 1)];
  }

 private:
  std::mt19937 engine_;
};

// Mostly small, so that many cases are run, and at times more than a panel or a tile.
inline Index random_length(Dice& dice) {
  return dice.between(1, dice.one_of<Index>({1, 2, 4, 10, 20, 40, 40, 150}));
}

// Low rank plus noise, of either sign or positive, and often bent by a function.
inline Matrix random_signal(Dice& dice, Index rows, Index columns) {
  Matrix X(rows, columns);
  const bool positive = dice.chance(0.6);
  const auto draw = [&] { return positive ? std::pow(dice.normal(), 2) : dice.normal(); };
  for (Index k = dice.between(0, 6); k > 0; --k) {
    std::vector<double> component(columns);
    std::generate(component.begin(), component.end(), draw);
    for (Index i = 0; i < rows; ++i) {
      const double score = draw();
      for (Index j = 0; j < columns; ++j) X(i, j) += score * component[j];
    }
  }
  const double noise = dice.one_of({0.0, 1e-6, 0.05, 0.05, 1.0});
  const double spikes = dice.one_of({0.0, 0.0, 0.02, 0.3}), spike = dice.power_of_ten(0, 6);
  const Index bend = dice.between(0, 9);
  for (Index cell = 0; cell < X.size(); ++cell) {
    double x = X[cell] + noise * dice.normal();
    if (bend == 0) x = std::log(std::abs(x) / columns + 1e-9);  // like log proportions
    if (bend == 1) x = -std::abs(x);
    if (bend == 2) x = std::round(x);
    if (bend == 3) x = x > 1;
    if (bend == 4) x = std::max(x - 1, 0.0);
    if (bend == 5) x += 1e4;
    X[cell] = dice.chance(spikes) ? x + spike * dice.normal() : x;
  }
  return X;
}

// Gives rows or columns their own units, or makes some of them constant, repeated or missing.
inline void spoil_lines(Dice& dice, Matrix& X, bool columns) {
  const Index lines = columns ? X.columns() : X.rows(), length = X.size() / lines;
  const auto cell = [&](Index line, Index k) -> double& {
    return columns ? X(k, line) : X(line, k);
  };
  const double spread = dice.one_of({0.0, 0.0, 0.0, 3.0});
  const double share = dice.one_of({0.0, 0.0, 0.1, 0.5});
  for (Index line = 0; line < lines; ++line) {
    const double unit = dice.power_of_ten(-spread, spread);
    const Index fate = dice.chance(share) ? dice.between(1, 4) : 0;
    for (Index k = 0; k < length; ++k)
      cell(line, k) = std::array{unit * cell(line, k), 0.0, 7.0, cell(0, k), double{NAN}}[fate];
  }
}

inline Matrix random_matrix(Dice& dice, Index rows, Index columns, double unit) {
  Matrix X = random_signal(dice, rows, columns);
  spoil_lines(dice, X, true);
  spoil_lines(dice, X, false);
  const double missing = dice.one_of({0.0, 0.0, 0.0, 0.1, 0.5, 0.9});
  for (Index cell = 0; cell < X.size(); ++cell)
    X[cell] = dice.chance(missing) ? NAN : unit * X[cell];
  return X;
}

inline void choose_common(Dice& dice, CommonOptions& o, Index most_rank) {
  if (dice.chance(0.4)) o.n_components = dice.between(0, std::min<Index>(most_rank, 12));
  if (dice.chance(0.4)) o.max_components = dice.between(1, 12);
  o.n_init = dice.one_of({1, 1, 1, 2});
  o.max_iter = dice.one_of({1, 3, 20, 60});
  o.tol = dice.one_of({0.0, 1e-5, 1e-5, 1e-2});
  o.threads = dice.one_of({1, 2, 3});
  o.seed = static_cast<std::uint32_t>(dice.between(0, 1000));
  for (double* prior : {&o.a0, &o.b0, &o.a1, &o.b1}) {
    if (dice.chance(0.1)) *prior = dice.power_of_ten(-8, 2);
  }
}

inline void choose_batch(Dice& dice, BatchOptions& o, Index most_rank) {
  choose_common(dice, o, most_rank);
  using Family = NoiseFamily;
  if (dice.chance(0.7)) {
    o.noise = dice.one_of({Family::automatic, Family::gaussian, Family::gaussian_mixture,
                           Family::alamf, Family::asymmetric_laplace});
  }
  if (dice.chance(0.3)) o.asymmetry = dice.one_of({0.01, 0.3, 0.5, 0.9});
  if (dice.chance(0.3)) o.n_noise_components = dice.between(1, 6);
  if (dice.chance(0.2)) o.alpha = dice.power_of_ten(-2, 2);
  if (dice.chance(0.6))
    o.scale = dice.one_of({Scale::global, Scale::features, Scale::both, Scale::automatic});
}

// `size` is that of the factor's elements. A prior with `items` of 1 is the same for all rows.
inline TruncatedPrior random_prior(Dice& dice, const CommonOptions& o, Index items, double size) {
  const auto values = [&](double typical) {
    const Index rank = o.n_components.value_or(0), form = dice.between(0, rank > 0 ? 2 : 0);
    Matrix m(form == 2 ? items : 1, form == 0 ? 1 : rank);
    for (Index cell = 0; cell < m.size(); ++cell) m[cell] = typical * dice.power_of_ten(-2, 2);
    return m;
  };
  TruncatedPrior prior;
  if (dice.chance(0.15)) prior.mean = values(size);
  if (dice.chance(0.15)) prior.precision = values(1 / (size * size));
  return prior;
}

}  // namespace bayesmf::fuzz
