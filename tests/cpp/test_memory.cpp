// Large arrays are reused while a Recycling lives, and never while they are still held.
#include <algorithm>
#include <thread>

#include "bayesmf/matrix.hpp"
#include "check.hpp"
#include "support/memory.hpp"

using bayesmf::Matrix;
using bayesmf::detail::Recycling;

TEST_CASE("a freed array serves the next one of about its size") {
  const Recycling recycling;
  const double* freed = Matrix(1000, 100).data();
  const Matrix far_smaller(50, 100), smaller(900, 100), another(900, 100);
  CHECK(far_smaller.data() != freed);
  CHECK(smaller.data() == freed);
  CHECK(another.data() != freed);
}

TEST_CASE("an array outlives the recycling, and can be freed by another thread") {
  Matrix kept;
  {
    const Recycling outer, inner;
    kept = Matrix(1000, 100, 7.0);
    const Matrix slice = Matrix(1000, 100, 3.0).slice(10, 20);
    for (int round = 0; round < 100; ++round) Matrix(500 + 10 * round, 100, 1.0).clone();
    CHECK(std::count(slice.data(), slice.data() + slice.size(), 3.0) == slice.size());
  }
  CHECK(std::count(kept.data(), kept.data() + kept.size(), 7.0) == kept.size());
  std::thread([&] { kept = {}; }).join();
}
