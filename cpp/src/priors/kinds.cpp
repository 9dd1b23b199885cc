// The kinds of prior, so that a checkpoint can hold any of them.
#include <typeinfo>

#include "priors/ard.hpp"
#include "priors/given.hpp"
#include "priors/ridge.hpp"
#include "priors/simplex.hpp"
#include "priors/spike_slab.hpp"

namespace bayesmf::detail {
namespace {

std::vector<AnyPrior> kinds() {
  return {Ard(), Ridge(), Given(), Simplex(), Views(), ViewScores(), SpikeSlab()};
}

}  // namespace

void fields(RecordWriter& writer, AnyPrior& prior) {
  const std::vector<AnyPrior> all = kinds();
  Prior& own = prior.own();
  std::size_t kind = 0;
  for (const Prior* blank = &*all[0]; typeid(*blank) != typeid(own);) blank = &*all.at(++kind);
  writer("kind", kind);
  own.save(writer);
}

void fields(RecordReader& reader, AnyPrior& prior) {
  std::size_t kind = 0;
  reader("kind", kind);
  prior = kinds().at(kind);
  prior.own().load(reader);
}

}  // namespace bayesmf::detail
