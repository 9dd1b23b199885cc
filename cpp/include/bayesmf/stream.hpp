// Non-negative factorization of a stream of rows, in memory that does not grow with it.
#pragma once

#include <memory>

#include "bayesmf/matrix.hpp"
#include "bayesmf/options.hpp"
#include "bayesmf/posterior.hpp"

namespace bayesmf {

namespace detail {
struct StreamMemory;
}

// A default-constructed one is a stream that has seen no rows.
struct StreamPosterior : Posterior {
  std::shared_ptr<const detail::StreamMemory> memory;
};

// The model after one more batch, of any size. `model` is left as it was.
StreamPosterior partial_fit(const StreamPosterior& model, const MatrixView& batch,
                            const StreamOptions& options, const Callbacks& callbacks = {});

}  // namespace bayesmf
