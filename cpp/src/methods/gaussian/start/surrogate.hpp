// A low-rank fit that takes the matrix's place, so that the many early sweeps of non-negative
// factors are cheap. With that fit U V', a sweep sees the cells U and the columns V' W for W.
#pragma once

#include "methods/gaussian/problem.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {

class Surrogate : public Executor {
 public:
  // `energy` is the fit's sum of squares, with the noise's.
  Surrogate(const Problem& whole, const State& fit, double energy)
      : problem(whole),
        executor_(*whole.executor),
        rows_(settled_rows(whole, fit)),
        columns_(fit.columns.mean) {
    Profile& data = problem.data;
    data.observed = 1.0 * data.shape.rows * data.shape.columns;
    data.energy = Matrix(1, data.shape.columns, energy / data.shape.columns);
    data.single_precision = false;
    data.shape.implicit_zeros = true;  // its cells cannot be visited either
    problem.executor = this;
    problem.tol *= whole.data.observed / data.observed;
    problem.item_sweeps = 2;
    problem.likelihood.screening = {};
    problem.likelihood.weighting = Weighting::uniform;
  }
  Surrogate(const Surrogate&) = delete;

  Shape shape() const override { return executor_.shape(); }
  void censor(const Censoring&) override {}

  AnyAnswer run_any(const Request& request) override {
    if (!std::holds_alternative<Sweep>(request)) return executor_.run_any(request);
    Sweep sweep = std::get<Sweep>(request);
    sweep.surrogate = rows_;
    sweep.cells.gains = sweep.cells.deviation_units = {};
    sweep.columns = {inner_products(columns_, sweep.columns.mean, problem.threads), {}};
    Answer<SweepSums> found = executor_.run(sweep);
    found.column_rhs = product(columns_, found.column_rhs, problem.threads);
    return {SweepSums(found), found.rows};
  }

  Problem problem;  // of fitting it

 private:
  Executor& executor_;
  Handle rows_;
  Matrix columns_;
};

}  // namespace bayesmf::detail
