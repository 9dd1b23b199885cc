// Loadings with a learned precision for each view and coordinate, so that a component can belong to
// one view, several or all (group factor analysis: Virtanen et al. 2012).
//
// The prior is in each column's standardised unit, and does not follow the column's noise: one
// column with a tiny noise would otherwise set the precision of its whole view.
#pragma once

#include "priors/ard.hpp"

namespace bayesmf::detail {

struct Views : PriorKind<Views, Ard> {
  ItemPrior of_items(const State& state, Side side) const override;
  double bound(const State& state, Side side) const override;
  std::vector<double> relevance(const State& state, bool rank_is_given) const override;
  Symmetry symmetry() const override { return Symmetry::own; }
  Matrix better_axes(const State& state) const override;
  SolvedColumns solve(const State& state, const ColumnEquations& equations, const Effort& effort,
                      int threads) const override;
  void report(const State& state, const Matrix& order, Posterior& posterior) const override;

  // The muted columns count as one more view, after the others.
  Index group_of(Index column) const { return muted[column] ? n_views : views[column]; }
  std::vector<Index> columns_in(Index view) const;
  // 1 x coordinates: what ViewScores' charge adds to the precision of a standardised loading.
  Matrix claim_precisions(const State& state) const;
  // Coordinates x views: the share of each column's variance, averaged over the view.
  Matrix explained_variance(const State& state) const;

  std::vector<Index> views;  // of each column, counted from 0
  Index n_views = 1;
  std::vector<bool> muted;  // the columns whose loadings are held at zero
};
BAYESMF_DERIVED_RECORD(Views, Ard, s.views, s.n_views, s.muted)

// A sample that lacks a view can take over a component: its own score grows, the others' shrink,
// and the loadings in that view grow to make up for them. The view's precision follows at no cost,
// and the sample's fills there are then far out of range. So the ELBO is charged for the variance
// that a component claims: that of its scores times the sum of its squared loadings. This is the
// scores' prior beside Views, and holds that charge.
struct ViewScores : PriorKind<ViewScores, Ard> {
  ItemPrior of_items(const State& state, Side side) const override;
  double bound(const State& state, Side side) const override;
};
bool is_charged(const State& state);

// By how much the loadings' entropy is larger in weighted units than in standardised ones.
double entropy_of_weights(const State& state);

}  // namespace bayesmf::detail
