// A program written against release 0.1.0 still compiles, and its defaults mean the same.
#include <type_traits>

#include "bayesmf/bayesmf.hpp"
#include "check.hpp"

namespace {
using namespace bayesmf;
using Indices = std::vector<Index>;

// MEMBER(S, m, T): S has a member m of type T. RETURNS(call, T): the call compiles, and gives a T.
#define MEMBER(S, m, ...) static_assert(std::is_same_v<decltype(S::m), __VA_ARGS__>)
#define RETURNS(call, ...) static_assert(std::is_same_v<decltype(call), __VA_ARGS__>)
template <class T>
T& a();
template <class T>
const T& c();

static_assert(std::is_same_v<Index, std::int64_t>);
RETURNS(Matrix(2, 3), Matrix);
RETURNS(Matrix(2, 3, 1.0), Matrix);
RETURNS(Matrix(2, 3, std::shared_ptr<double>()), Matrix);
RETURNS(Matrix::uninitialized(2, 3), Matrix);
RETURNS(c<Matrix>().clone(), Matrix);
RETURNS(c<Matrix>().slice(0, 1), Matrix);
RETURNS(c<Matrix>().rows() + c<Matrix>().columns() + c<Matrix>().size(), Index);
RETURNS(c<Matrix>().empty(), bool);
RETURNS(a<Matrix>().data(), double*);
RETURNS(c<Matrix>().data(), const double*);
RETURNS(a<Matrix>().row(0), double*);
RETURNS(c<Matrix>().row(0), const double*);
RETURNS(a<Matrix>()(0, 0), double&);
RETURNS(c<Matrix>()(0, 0), double);
RETURNS(a<Matrix>()[0], double&);
RETURNS(c<Matrix>()[0], double);
RETURNS(c<Factor>().variance(0, 0), double);

MEMBER(DenseView<float>, values, const float*);
MEMBER(DenseView<float>, rows, Index);
MEMBER(DenseView<float>, columns, Index);
MEMBER(SparseView<float>, values, const float*);
MEMBER(SparseView<float>, indices, const std::int32_t*);
MEMBER(SparseView<float>, offsets, const Index*);
MEMBER(SparseView<float>, rows, Index);
MEMBER(SparseView<float>, columns, Index);
MEMBER(SparseView<float>, unstored, Unstored);

MEMBER(Progress, stage, std::string);
MEMBER(Progress, iteration, Index);
MEMBER(Progress, n_components, Index);
MEMBER(Progress, lower_bound, double);
MEMBER(Callbacks, progress, std::function<bool(const Progress&)>);
MEMBER(Callbacks, poll, std::function<void()>);
MEMBER(CommonOptions, n_components, std::optional<Index>);
MEMBER(CommonOptions, max_components, std::optional<Index>);
MEMBER(CommonOptions, n_init, Index);
MEMBER(CommonOptions, max_iter, Index);
MEMBER(CommonOptions, tol, double);
MEMBER(CommonOptions, threads, int);
MEMBER(CommonOptions, seed, std::uint32_t);
MEMBER(CommonOptions, a0, double);
MEMBER(CommonOptions, b0, double);
MEMBER(CommonOptions, a1, double);
MEMBER(CommonOptions, b1, double);
static_assert(std::is_base_of_v<CommonOptions, BatchOptions>);
MEMBER(BatchOptions, noise, NoiseFamily);
MEMBER(BatchOptions, asymmetry, std::optional<double>);
MEMBER(BatchOptions, n_noise_components, Index);
MEMBER(BatchOptions, alpha, double);
MEMBER(BatchOptions, scale, Scale);
MEMBER(OutlierGrid, whole_matrix, bool);
MEMBER(OutlierGrid, height, Index);
MEMBER(OutlierGrid, width, Index);
static_assert(std::is_base_of_v<BatchOptions, RobustOptions>);
MEMBER(RobustOptions, center, Center);
MEMBER(RobustOptions, outlier_grid, std::optional<OutlierGrid>);
MEMBER(TruncatedPrior, mean, Matrix);
MEMBER(TruncatedPrior, precision, Matrix);
static_assert(std::is_base_of_v<BatchOptions, NmfOptions>);
MEMBER(NmfOptions, inference, Inference);
MEMBER(NmfOptions, component_prior, TruncatedPrior);
MEMBER(NmfOptions, score_prior, TruncatedPrior);
static_assert(std::is_base_of_v<CommonOptions, StreamOptions>);
MEMBER(StreamOptions, update, StreamUpdate);
MEMBER(StreamOptions, forgetting, double);
MEMBER(StreamOptions, warm_up, Index);
MEMBER(StreamOptions, component_prior, TruncatedPrior);
MEMBER(StreamOptions, score_prior, TruncatedPrior);

MEMBER(Factor, mean, Matrix);
MEMBER(Factor, covariance, Matrix);
MEMBER(Factor, form, Covariance);
MEMBER(NoiseComponent, kind, NoiseKind);
MEMBER(NoiseComponent, weight, double);
MEMBER(NoiseComponent, mean, double);
MEMBER(NoiseComponent, deviation, double);
MEMBER(NoiseComponent, asymmetry, double);
MEMBER(NoiseComponent, outlier, bool);
MEMBER(NoiseCandidate, family, NoiseFamily);
MEMBER(NoiseCandidate, asymmetry, double);
MEMBER(NoiseCandidate, held_out_error, double);
MEMBER(NoiseCandidate, lower_bound, double);
MEMBER(NoiseCandidate, n_components, Index);
MEMBER(NoiseCandidate, vetoed, bool);
MEMBER(Noise, family, NoiseFamily);
MEMBER(Noise, components, std::vector<NoiseComponent>);
MEMBER(Noise, feature_scales, Matrix);
MEMBER(Noise, candidates, std::vector<NoiseCandidate>);
MEMBER(DataSummary, n_samples, Index);
MEMBER(DataSummary, n_missing, Index);
MEMBER(DataSummary, empty_rows, Index);
MEMBER(DataSummary, empty_columns, Index);
MEMBER(DataSummary, negative_share, double);
MEMBER(DataSummary, spread_ratio, double);
MEMBER(Posterior, n_components, Index);
MEMBER(Posterior, scores, Factor);
MEMBER(Posterior, components, Factor);
MEMBER(Posterior, variance_scale, double);
MEMBER(Posterior, explained_variance_ratio, std::vector<double>);
MEMBER(Posterior, noise, Noise);
MEMBER(Posterior, lower_bounds, std::vector<double>);
MEMBER(Posterior, converged, bool);
MEMBER(Posterior, data, DataSummary);
static_assert(std::is_base_of_v<Posterior, RobustPosterior>);
static_assert(std::is_base_of_v<Posterior, NmfPosterior>);
MEMBER(Scores, scores, Factor);
MEMBER(Scores, empty_rows, Index);
MEMBER(RowBound, total, double);
MEMBER(RowBound, n_observed, Index);
MEMBER(Prediction, mean, Matrix);
MEMBER(Prediction, deviation, Matrix);
MEMBER(Interval, lower, Matrix);
MEMBER(Interval, upper, Matrix);

MEMBER(JplusMoments, log_normalizer, double);
MEMBER(JplusMoments, mean, double);
MEMBER(JplusMoments, second_moment, double);
MEMBER(JplusMoments, mean_log, double);
MEMBER(GigMoments, log_normalizer, double);
MEMBER(GigMoments, mean, double);
MEMBER(GigMoments, mean_inverse, double);
MEMBER(GigMoments, mean_log, double);
MEMBER(TruncatedNormalMoments, mean, double);
MEMBER(TruncatedNormalMoments, variance, double);

static_assert(std::is_base_of_v<Posterior, StreamPosterior>);

// The enumerators keep their names and their numbers.
template <class... E>
constexpr bool counts_up(E... values) {
  int next = 0;
  return ((static_cast<int>(values) == next++) && ...);
}
static_assert(counts_up(Unstored::zero, Unstored::missing));
static_assert(counts_up(NoiseFamily::automatic, NoiseFamily::gaussian,
                        NoiseFamily::gaussian_mixture, NoiseFamily::alamf,
                        NoiseFamily::asymmetric_laplace));
static_assert(counts_up(Center::none, Center::features, Center::both));
static_assert(counts_up(Scale::global, Scale::features));
static_assert(counts_up(Inference::variational, Inference::map));
static_assert(counts_up(StreamUpdate::statistics, StreamUpdate::posterior));
static_assert(counts_up(Covariance::none, Covariance::diagonal, Covariance::full));
static_assert(counts_up(NoiseKind::gaussian, NoiseKind::alamf, NoiseKind::asymmetric_laplace));

// Each function with its fewest arguments, and with all of them.
extern const MatrixView X;
extern const Posterior model;
extern const Callbacks calls;
RETURNS(fit(X, c<RobustOptions>()), RobustPosterior);
RETURNS(fit(X, c<RobustOptions>(), calls), RobustPosterior);
RETURNS(fit(X, c<NmfOptions>()), NmfPosterior);
RETURNS(fit(X, c<NmfOptions>(), calls), NmfPosterior);
RETURNS(transform(model, X), Scores);
RETURNS(transform(model, X, 1, calls), Scores);
RETURNS(row_bound(model, X), RowBound);
RETURNS(row_bound(model, X, 1, calls), RowBound);
RETURNS(predict(model, model.scores), Prediction);
RETURNS(predict(model, model.scores, true, 1), Prediction);
RETURNS(predict_entries(model, model.scores, Indices(), Indices()), Prediction);
RETURNS(predict_interval(model, model.scores), Interval);
RETURNS(predict_interval(model, model.scores, 0.9, 1), Interval);
RETURNS(outlier_probability(model, model.scores, X), Matrix);
RETURNS(outlier_probability(model, model.scores, X, 1), Matrix);
RETURNS(partial_fit(StreamPosterior(), X, StreamOptions()), StreamPosterior);
RETURNS(partial_fit(StreamPosterior(), X, StreamOptions(), calls), StreamPosterior);
RETURNS(jplus_moments(1, 1, 1), JplusMoments);
RETURNS(gig_moments(1, 1, 1), GigMoments);
RETURNS(truncated_normal_moments(1, 1), TruncatedNormalMoments);

// The small structs can be filled in order, and the results unpacked.
template <class T>
void fills_views(const T* values, const std::int32_t* indices, const Index* offsets) {
  const MatrixView dense = DenseView<T>{values, 2, 3};
  const MatrixView sparse = SparseView<T>{values, indices, offsets, 2, 3, Unstored::missing};
  CHECK(std::get<DenseView<T>>(dense).columns == 3);
  CHECK(std::get<SparseView<T>>(sparse).columns == 3);
}

TEST_CASE("structs keep their order") {
  fills_views<float>(nullptr, nullptr, nullptr);
  fills_views<double>(nullptr, nullptr, nullptr);
  const Matrix one(1, 1, 1.0), two(1, 1, 2.0);
  CHECK((OutlierGrid{false, 2, 3}.width == 3));
  CHECK((TruncatedPrior{one, two}.precision[0] == 2));
  CHECK((Factor{one, two, Covariance::diagonal}.variance(0, 0) == 2));
  const auto [mean, deviation] = Prediction{one, two};
  const auto [lower, upper] = Interval{one, two};
  const auto [family, asymmetry, error, bound, rank, vetoed] = NoiseCandidate{};
  CHECK(deviation[0] == 2);
  CHECK(upper[0] == 2);
  CHECK(asymmetry == 0.5);
}

void check_common_defaults(const CommonOptions& o) {
  CHECK((!o.n_components && !o.max_components && o.n_init == 1 && o.max_iter == 500));
  CHECK((o.tol == 1e-5 && o.threads == 0 && o.seed == 0));
  CHECK((o.a0 == 1e-4 && o.b0 == 1e-10 && o.a1 == 1e-3 && o.b1 == 1e-6));
}

void check_batch_defaults(const BatchOptions& o) {
  check_common_defaults(o);
  CHECK((!o.asymmetry && o.n_noise_components == 4 && o.alpha == 1.0));
}

TEST_CASE("defaults remain") {
  const RobustOptions robust;  // whose scale alone has another default than it had
  check_batch_defaults(robust);
  CHECK((robust.noise == NoiseFamily::automatic && robust.center == Center::none));
  CHECK(!robust.outlier_grid);
  const NmfOptions nmf;
  check_batch_defaults(nmf);
  CHECK((nmf.noise == NoiseFamily::automatic && nmf.scale == Scale::automatic));  // since 0.3
  CHECK(nmf.inference == Inference::variational);
  const StreamOptions stream;
  check_common_defaults(stream);
  CHECK((stream.update == StreamUpdate::statistics && stream.forgetting == 1.0));
  CHECK(stream.warm_up == 1000);
  CHECK(SparseView<double>().unstored == Unstored::zero);
}

}  // namespace
