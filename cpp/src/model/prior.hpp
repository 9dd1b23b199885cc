// The prior of one side's items. It owns its parameters, and decides how the items are solved, what
// they add to the ELBO, when a factor is dead, and which changes of coordinates cost nothing.
//
// A new kind is a file in priors/, and an entry in priors/kinds.cpp.
#pragma once

#include <memory>

#include "factors/factor.hpp"
#include "factors/item_prior.hpp"
#include "model/coordinates.hpp"

namespace bayesmf::detail {

struct State;

// The changes of coordinates that a prior allows, from the fewest to the most. With `own`, it
// prefers some axes to others, and finds them itself.
enum class Symmetry { none, own, scaling, rotation };

// The items' range, and the form of their posteriors.
struct ItemForm {
  bool nonnegative = false;
  bool point = false;        // the mode, with no covariance
  bool descends = false;     // Gaussian items with diagonal covariances, as in factors/descent.hpp
  bool learns_mean = false;  // the prior's mean is that of the items, and not zero
};
BAYESMF_RECORD(ItemForm, s.nonnegative, s.point, s.descends, s.learns_mean)

// What the rows tell of the columns. Both sums over rows lack the factor `precision`.
struct ColumnEquations {
  Matrix gram;  // of w E[u u'], packed: a row for each column, or one that all share
  Matrix rhs;   // of (w x - h) E[u]
  double precision = 1.0;
  Matrix energy = {};  // 1 x columns: of x^2; or empty, if the errors are not wanted
};

struct SolvedColumns {
  Factor columns;
  FactorSums sums;
  Matrix errors;          // 1 x columns: the sum over cells of E[e^2]
  Matrix locations;       // of non-negative items, before their truncation
  Matrix inclusion = {};  // of sparse items: the chance that each element is not zero
};

SolvedColumns solve_columns(const ItemPrior& prior, const Matrix& start,
                            const ColumnEquations& equations, int threads);

// The `errors` of these columns, whose coordinates are independent.
Matrix errors_of(const Factor& columns, const ColumnEquations& equations);

// Whatever a prior learns is at its best value for the state that it is shown.
class Prior {
 public:
  virtual ~Prior() = default;

  virtual ItemPrior of_items(const State& state, Side side) const = 0;
  // E[log prior] + entropy, less the divergence of whatever it learns.
  virtual double bound(const State& state, Side side) const;
  // For each factor, a number that is negative if the factor should be dropped.
  virtual std::vector<double> relevance(const State& state, bool rank_is_given) const;
  virtual Symmetry symmetry() const { return Symmetry::none; }
  // The best factor to move from the loadings to the scores, for a coordinate whose sum of squares
  // is `size` on both sides.
  virtual double balance(const State&, double /*size*/) const { return 1.0; }
  // With Symmetry::own: a map of the loadings' free coordinates that raises the ELBO, or nothing.
  virtual Matrix better_axes(const State&) const { return {}; }
  virtual SolvedColumns solve(const State& state, const ColumnEquations& equations,
                              const Effort& effort, int threads) const;
  // Whether `solve` leaves the means as they are.
  virtual bool holds_means() const { return false; }
  // Whether it was set for each component, so that they must keep their places.
  virtual bool fixes_order() const { return false; }
  // Adds to a result what only this prior knows. `order` selects the components from the
  // coordinates.
  virtual void report(const State&, const Matrix& /*order*/, Posterior&) const {}

  virtual std::shared_ptr<Prior> clone() const = 0;
  virtual void save(RecordWriter& writer) = 0;
  virtual void load(RecordReader& reader) = 0;

  ItemForm form;

 protected:
  // With a mean of zero and a precision of one.
  ItemPrior standard(const State& state, Side side) const;
};

BAYESMF_RECORD(Prior, s.form)

// Gives a kind of prior its copying and saving, from its BAYESMF_DERIVED_RECORD.
template <class Kind, class Base = Prior>
class PriorKind : public Base {
 public:
  std::shared_ptr<Prior> clone() const override {
    return std::make_shared<Kind>(static_cast<const Kind&>(*this));
  }
  void save(RecordWriter& writer) override { fields(writer, static_cast<Kind&>(*this)); }
  void load(RecordReader& reader) override { fields(reader, static_cast<Kind&>(*this)); }
};

// A prior of any kind, as a value.
class AnyPrior {
 public:
  AnyPrior() = default;
  AnyPrior(const Prior& prior) : held_(prior.clone()) {}
  const Prior& operator*() const { return *held_; }
  const Prior* operator->() const { return held_.get(); }
  // To change it, in a copy that no other value shares.
  Prior& own() { return *(held_ = held_->clone()); }

 private:
  std::shared_ptr<Prior> held_;
};

// These are in priors/kinds.cpp.
void fields(RecordWriter& writer, AnyPrior& prior);
void fields(RecordReader& reader, AnyPrior& prior);

// The sum over `items` items of the log of the prior's normalising constant.
double log_normalizer(const ItemPrior& prior, Index items);

// With fewer items, a learned mean would overfit them.
inline constexpr Index kFewestForMean = 8;

// A learned mean of the scores is this much less than their mean. That keeps the variance of a
// constant factor clear of rounding.
inline constexpr double kMeanShrinkage = 1e-10;

// Whether this side's prior has a learned mean in the coordinates that are fixed on the other.
bool learns_mean_beside_fixed(const State& state, Side side);

// The sum over rows of E[u u'], given as `sums`, about the prior's mean where that is learned.
Matrix centered_scores(const State& state, const FactorSums& sums);

}  // namespace bayesmf::detail
