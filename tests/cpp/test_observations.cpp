// Side arrays follow their values wherever rows are cut, copied or sampled.
#include <cmath>

#include "check.hpp"
#include "methods/gaussian/select/holdout.hpp"

using namespace bayesmf;
using namespace bayesmf::detail;

namespace {

// Each cell of the side array is twice its value.
struct Example {
  explicit Example(Index every) : values(40, 30, kNaN), side(40, 30) {
    for (Index c = 0; c < values.size(); c += every) side[c] = 2 * (values[c] = 1.0 + c);
    X.values = DenseView<double>{values.data(), 40, 30};
    X.sides[side_array::deviation] = DenseView<double>{side.data(), 40, 30};
  }
  Matrix values, side;
  Observations X;
};

void check_aligned(const Observations& X, Index rows) {
  REQUIRE(X.has_sides());
  REQUIRE(shape_of(X.values).rows == rows);
  Index matched = 0, cells = 0;
  for (Index i = 0; i < rows; ++i) {
    for_each_observed(X.values, i, [&](Index j, double x) {
      ++cells;
      for_each_observed(*X.sides[side_array::deviation], i,
                        [&](Index k, double y) { matched += k == j && y == 2 * x; });
    });
  }
  CHECK(cells > 0);
  CHECK(matched == cells);
}

}  // namespace

TEST_CASE("side arrays follow slices, copies and held-out samples, dense or sparse") {
  for (const Index every : {1, 11}) {
    const Example example(every);
    check_aligned(slice(example.X, {7, 19}), 12);
    check_aligned(select_rows(example.X, {30, 2, 2}), 3);
    LocalExecutor executor(example.X, 1, {});
    Problem problem;
    problem.executor = &executor;
    problem.set_data(profile_of(executor, false, 1));
    check_aligned(hold_out(problem, 1e6, 1)[0].training, 40);
  }
}

TEST_CASE("the checksum tells one side array from another") {
  Example example(1);
  LocalExecutor executor(example.X, 1, {});
  const Matrix before = profile_of(executor, false, 1).checksum;
  example.side(5, 3) += 1;
  const Matrix after = profile_of(executor, false, 1).checksum;
  CHECK(std::abs(after[3] - before[3]) > 1e-6);
  CHECK(after[4] == before[4]);
}
