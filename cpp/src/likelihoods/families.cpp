#include "likelihoods/families.hpp"

namespace bayesmf {
namespace detail {

Family gaussian_family(), gaussian_mixture_family(), alamf_family(), asymmetric_laplace_family();

const std::vector<Family>& families() {
  static const std::vector all{gaussian_family(), gaussian_mixture_family(), alamf_family(),
                               asymmetric_laplace_family()};
  return all;
}

}  // namespace detail

std::vector<const char*> names(NoiseFamily) {
  std::vector<const char*> words{"auto"};
  for (const detail::Family& family : detail::families()) words.push_back(family.name);
  return words;
}

}  // namespace bayesmf
