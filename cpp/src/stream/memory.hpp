// All that a stream remembers. The names are part of the model file's format.
#pragma once

#include "factors/factor.hpp"
#include "stream/kept_rows.hpp"

namespace bayesmf::detail {

// What some rows tell of the components, in working units.
struct Evidence {
  Matrix
      gram;    // the sum of E[u u'], packed: one row, or one for each column once cells are missing
  Matrix rhs;  // columns x rank: of x E[u]
  Matrix energy;  // 1 x columns: of x^2
  FactorSums scores;
  double rows = 0.0;
  double cells = 0.0;
};
BAYESMF_RECORD(Evidence, s.gram, s.rhs, s.energy, s.scores, s.rows, s.cells)

Evidence no_evidence(Index columns, Index rank);
// a * first + b * second
Evidence combined(double a, const Evidence& first, double b, const Evidence& second);
// The same rows, were each one's scores u map.
Evidence mapped(const Evidence& evidence, const Matrix& map);

struct StreamMemory {
  double unit = 1.0;
  double variance_floor = 0.0;
  Factor components;
  Matrix location, precision;  // of the components before their truncation
  double squared_error = 0.0;  // of all the cells in `total`

  Evidence total;  // of every row so far
  // Rows that the next refit will score again: all of them while the stream is young, and later
  // those that fit badly. Their evidence is part of the total.
  KeptRows held;
  Evidence of_held;
  KeptRows sample;  // a uniform sample of the stream, which speaks for the past in a refit
  // A stream that was saved without its kept rows has these in their place: a row for each
  // component that it had then, in the data's units. And the variance of its noise at that time.
  Matrix stand_ins;
  double stand_in_variance = 0.0;

  bool converged = true;  // the latest refit
  Index rows_seen = 0;
  Index suspects = 0;         // rows held since the last refit, whether or not there was room
  Index suspects_needed = 1;  // for the next
};
BAYESMF_RECORD(StreamMemory, s.unit, s.variance_floor, s.components, s.location, s.precision,
               s.squared_error, s.total, s.held, s.of_held, s.sample, s.stand_ins,
               s.stand_in_variance, s.converged, s.rows_seen, s.suspects, s.suspects_needed)

// Rows that tell a refit what `total` knows of the components, and nothing of any real row.
// Together they count for at most `most_rows` rows.
Matrix stand_ins_for(const StreamMemory& memory, Index most_rows);

// Throws std::invalid_argument unless its arrays fit together.
void check(const StreamMemory& memory);

}  // namespace bayesmf::detail
