// Fractions through the public interface, and the small solvers behind them and behind stability.
#include <cmath>

#include "bayesmf/transformer.hpp"
#include "check.hpp"
#include "planted.hpp"
#include "result/ambiguity.hpp"
#include "support/linalg.hpp"
#include "support/minimize.hpp"
#include "support/nonnegative_solver.hpp"
#include "support/numbers.hpp"
#include "support/random.hpp"

using namespace bayesmf;
using namespace bayesmf::detail;

namespace {

Matrix uniform(Index rows, Index columns, double low, Random& random) {
  Matrix result(rows, columns);
  for (Index c = 0; c < result.size(); ++c) result[c] = low + random.uniform();
  return result;
}

}  // namespace

TEST_CASE("brightness times fractions gives back a planted matrix") {
  for (const Index rank : {kRank, kRank + 2}) {
    const Planted planted(0.02, 0.1);
    const DenseView<double> X{planted.X.data(), kRows, kColumns};
    NmfOptions options;
    options.fractions = true;
    options.noise = NoiseFamily::gaussian_mixture;
    options.n_components = rank;
    const NmfPosterior model = fit(X, options);
    const Fractions found = fractions_of(model, transform(model, X).scores);
    const Transformer transformer(model);
    for (int call = 0; call < 2; ++call)
      CHECK(fractions_of(model, transformer(X).scores).fractions[0] == found.fractions[0]);
    for (Index i = 0; i < kRows; ++i)
      CHECK(sum(found.fractions.slice(i, i + 1)) == doctest::Approx(1));
    Matrix error =
        product_transposed(scaled_rows(found.fractions, found.brightness), model.components.mean);
    add(error, planted.truth, -1.0);
    CHECK(std::sqrt(dot(error, error) / error.size()) < kNoise);
  }
}

TEST_CASE("the non-negative solver meets the conditions of a minimum") {
  Random random(1, 0);
  for (Index order = 1; order < 12; ++order) {
    const Matrix a = uniform(20, order, 3.0, random), gram = inner_products(a, a);
    const Matrix rhs = product(uniform(1, order, -0.4, random), gram);
    Matrix u = uniform(1, order, -0.5, random);
    NonnegativeSolver(order).solve(pack_symmetric(gram).data(), rhs.data(), u.data());
    const Matrix fitted = product(u, gram);
    for (Index k = 0; k < order; ++k) {
      CHECK(u[k] >= 0);
      CHECK(fitted[k] - rhs[k] > -1e-8);
      CHECK(std::abs(u[k] * (fitted[k] - rhs[k])) < 1e-8);
    }
  }
}

TEST_CASE("the descent finds the floor of Rosenbrock's valley") {
  const Objective valley = [](const Matrix& p, Matrix& gradient) {
    const double wall = p[1] - square(p[0]);
    gradient = Matrix(1, 2);
    gradient[0] = 2 * (p[0] - 1) - 400 * p[0] * wall;
    gradient[1] = 200 * wall;
    return square(p[0] - 1) + 100 * square(wall);
  };
  const Matrix found = minimize(valley, Matrix(1, 2, -1.0), {200, 0.5, 1e-14});
  CHECK(std::abs(found[0] - 1) + std::abs(found[1] - 1) < 1e-5);
}

TEST_CASE("drawn rotations keep the components non-negative") {
  Random random(2, 0);
  const SlackFactor scores{uniform(3, 50, 0.2, random), Matrix(3, 50)};
  const SlackFactor components{uniform(3, 21, 0.2, random), Matrix(3, 21)};
  const Matrix maps = feasible_rotations(scores, components, 0, 10, 0);
  const Matrix turned = product(maps, components.values);
  for (Index c = 0; c < turned.size(); ++c) CHECK(turned[c] >= 0);
  CHECK(std::abs(maps(0, 1)) > 1e-3);
}
