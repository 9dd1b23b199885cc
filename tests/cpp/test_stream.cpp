// A stream finds planted truth from uneven batches, and never changes a model that it was given.
#include "check.hpp"
#include "planted.hpp"

using namespace bayesmf;

namespace {

template <class T>
void learns_from_uneven_batches(StreamUpdate update, double missing) {
  const Planted planted(0.0, missing);
  StreamOptions options;
  options.update = update;
  options.warm_up = 60;
  StreamPosterior model;
  Index seen = 0, batches = 0;
  for (const Index end : {Index{25}, Index{70}, Index{71}, Index{100}, kRows}) {
    const Stored<T> batch(planted.X.slice(seen, end));
    model = partial_fit(model, batch.views()[batches++ % 2], options);
    seen = end;
    CHECK(model.data.n_samples == seen);
  }
  CHECK(model.n_components == kRank);
  CHECK(nonnegative(model.components.mean));
  CHECK_LT(distance(low_rank(model, Stored<T>(planted.X).dense()), planted.truth), 0.7 * kNoise);
}

TEST_CASE_TEMPLATE("learns from uneven batches", T, double, float) {
  for (const StreamUpdate update : {StreamUpdate::statistics, StreamUpdate::posterior}) {
    for (const double missing : {0.0, 0.1}) learns_from_uneven_batches<T>(update, missing);
  }
}

TEST_CASE("leaves the earlier model alone") {
  const Matrix X = Planted(0.0, 0.1).X;
  const Stored<double> first(X.slice(0, 70)), second(X.slice(70, kRows));
  StreamOptions options;
  options.warm_up = 60;
  const StreamPosterior earlier = partial_fit({}, first.dense(), options);
  const Matrix before = earlier.components.mean.clone();
  const Matrix after = partial_fit(earlier, second.dense(), options).components.mean;
  CHECK(distance(after, before) > 0);
  CHECK(distance(earlier.components.mean, before) == 0);
  CHECK(distance(partial_fit(earlier, second.dense(), options).components.mean, after) == 0);
}

}  // namespace
